"""Gives the manifests of `objects` the weight that they have in a real cluster, which is what a watcher pays for."""

import hashlib
import json
import uuid

from tests.lab.objects import LONG_AGO, ZONE, Manifest

REGISTRY = "registry.example.com"
IMAGES_PER_NODE = 25  # a kubelet reports up to 50
HEALTHY = [
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
]
STARTED = "PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"


def app_labels(app: str) -> dict[str, str]:
    return {
        "app": app,
        "app.kubernetes.io/name": app,
        "app.kubernetes.io/instance": f"{app}-production",
        "app.kubernetes.io/version": "2.14.1",
        "app.kubernetes.io/managed-by": "Helm",
    }


def node(manifest: Manifest) -> Manifest:
    metadata, status = manifest["metadata"], manifest["status"]
    name, zone = metadata["name"], metadata["labels"][ZONE]
    instance = f"i-{_digest(name)[:17]}"
    metadata["labels"] |= {
        "beta.kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/os": "linux",
        "beta.kubernetes.io/instance-type": "m6i.2xlarge",
        "failure-domain.beta.kubernetes.io/region": zone[:-1],
        "failure-domain.beta.kubernetes.io/zone": zone,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m6i.2xlarge",
        "topology.kubernetes.io/region": zone[:-1],
        "karpenter.sh/capacity-type": "on-demand",
        "karpenter.sh/nodepool": "general",
    }
    metadata["annotations"] = {
        "csi.volume.kubernetes.io/nodeid": json.dumps({"ebs.csi.aws.com": instance}),
        "node.alpha.kubernetes.io/ttl": "300",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    }
    manifest["spec"]["providerID"] = f"aws:///{zone}/{instance}"
    capacity = {"cpu": "8", "memory": "32386520Ki", "ephemeral-storage": "104845292Ki", "pods": "110"}
    times = {"lastHeartbeatTime": LONG_AGO, "lastTransitionTime": LONG_AGO}
    status["addresses"].append({"type": "Hostname", "address": name})
    status |= {
        "capacity": capacity,
        "allocatable": capacity | {"cpu": "7910m", "memory": "31369688Ki"},
        "conditions": [
            dict(zip(("type", "status", "reason", "message"), row, strict=True), **times) for row in HEALTHY
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "images": [
            {"names": [_image_id(f"base-{n}"), _image(f"base-{n}")], "sizeBytes": 20_000_000 + n * 7_654_321}
            for n in range(IMAGES_PER_NODE)
        ],
        "nodeInfo": {
            "architecture": "amd64",
            "bootID": _uid(f"boot {name}"),
            "containerRuntimeVersion": "containerd://2.1.4",
            "kernelVersion": "6.12.40-64.114.amzn2023.x86_64",
            "kubeletVersion": "v1.34.3",
            "machineID": _digest(name)[:32],
            "operatingSystem": "linux",
            "osImage": "Amazon Linux 2023",
            "systemUUID": _uid(name),
        },
    }
    return manifest


def service(manifest: Manifest) -> Manifest:
    metadata = manifest["metadata"]
    metadata["annotations"] |= {
        "meta.helm.sh/release-name": metadata["name"],
        "meta.helm.sh/release-namespace": metadata["namespace"],
        "prometheus.io/scrape": "true",
    }
    return manifest


def pod(manifest: Manifest, host_ip: str) -> Manifest:
    metadata = manifest["metadata"]
    app = metadata["labels"]["app"]
    revision = _digest(app)[:10]
    metadata["labels"] = app_labels(app) | {"pod-template-hash": revision}
    metadata["annotations"] = {"checksum/config": _digest(f"config {app}"), "prometheus.io/port": "9090"}
    metadata["ownerReferences"] = [_owner("apps/v1", "ReplicaSet", f"{app}-{revision}", _uid(app))]
    token = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ]
    container = {
        "name": "app",
        "image": _image(app),
        "args": ["--listen=:8080", "--metrics=:9090", "--log-format=json"],
        "env": [
            {"name": "ENVIRONMENT", "value": "production"},
            {"name": "DATABASE_HOST", "value": f"db.{metadata['namespace']}.svc.cluster.local"},
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ],
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}},
        "volumeMounts": [
            {"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}
        ],
    }
    manifest["spec"] |= {
        "serviceAccountName": "default",
        "containers": [container],
        "volumes": [{"name": "kube-api-access", "projected": {"sources": token}}],
    }
    running = {
        "name": "app",
        "image": _image(app),
        "imageID": _image_id(app),
        "containerID": f"containerd://{_digest(metadata['name'])}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": LONG_AGO}},
    }
    manifest["status"] |= {
        "hostIP": host_ip,
        "hostIPs": [{"ip": host_ip}],
        "startTime": LONG_AGO,
        "conditions": [{"type": step, "status": "True", "lastTransitionTime": LONG_AGO} for step in STARTED],
        "containerStatuses": [running],
    }
    return manifest


def endpoint_slice(manifest: Manifest, stored_service: Manifest) -> Manifest:
    """As the controller writes it, so that the controller, if it runs, has nothing to change."""
    metadata, owner, spec = manifest["metadata"], stored_service["metadata"], stored_service["spec"]
    metadata["labels"] |= owner["labels"] | {
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"
    }
    if spec["clusterIP"] == "None":
        metadata["labels"]["service.kubernetes.io/headless"] = ""
    metadata["annotations"] = {"endpoints.kubernetes.io/last-change-trigger-time": LONG_AGO}
    metadata["ownerReferences"] = [_owner("v1", "Service", owner["name"], owner["uid"])]
    manifest["ports"] = [{"name": port["name"], "port": port["targetPort"]} for port in spec["ports"]]
    return manifest


def _owner(version: str, kind: str, name: str, uid: str) -> Manifest:
    return {
        "apiVersion": version,
        "kind": kind,
        "name": name,
        "uid": uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _uid(text: str) -> str:
    return str(uuid.UUID(_digest(text)[:32]))


def _image(name: str) -> str:
    return f"{REGISTRY}/platform/{name}:2.14.1"


def _image_id(name: str) -> str:
    return f"{REGISTRY}/platform/{name}@sha256:{_digest(name)}"
