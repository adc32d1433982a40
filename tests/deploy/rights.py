"""What the API server lets an install do, and what it has asked for."""

from tests.lab.api import ApiError, path
from tests.lab.objects import node


def pod_of(deployment, **spec):
    template = deployment["spec"]["template"]
    metadata = template["metadata"] | {"name": "trial", "namespace": deployment["metadata"]["namespace"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"] | spec}


def admitted(kube, manifest):
    try:
        return kube.request("POST", path("pod", "", manifest["metadata"]["namespace"]) + "?dryRun=All", manifest)
    except ApiError as error:
        assert "violates PodSecurity" in str(error)
        return None


def drains_with_no_further_flag(kube, deployment):
    """Whether kubectl drains a node that has the Deployment's pod."""
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "any", "uid": "1", "controller": True}
    manifest = pod_of(deployment, nodeName="drained")
    manifest["metadata"]["ownerReferences"] = [owner]
    kube.create(node("drained", internal=(), external=()), manifest)
    return "evicting pod" in kube.kubectl("drain", "drained", "--ignore-daemonsets", "--dry-run=client")


def granted(kube, ours="!kubernetes.io/bootstrapping"):
    return {
        (group, resource, verb)
        for role in kube.items("clusterrole", labels=ours) + kube.items("role", labels=ours)
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def requested(kube, user, *, allowed):
    return {
        (
            about.get("apiGroup", ""),
            "/".join(filter(None, (about["resource"], about.get("subresource")))),
            event["verb"],
        )
        for event in kube.audit(user)
        if (about := event.get("objectRef"))
        and (event["annotations"]["authorization.k8s.io/decision"] == "allow") == allowed
    }
