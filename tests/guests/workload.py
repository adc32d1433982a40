"""The names that visitors ask for, and the shop: a web server on each node that, unlike the site, a drain evicts."""

from tests.guests.cluster import until
from tests.guests.network import NODES
from tests.lab.objects import node_port, service

# Ingresses of the site. The manual's flags for an ingress controller are given for the domain CHECKED alone.
CHECKED = "checked.example.org"
SITE, SITE_TCP, SITE_HTTP = "site.example.org", f"tcp.{CHECKED}", f"http.{CHECKED}"
# NodePort Services of the shop. The first two have the Local policy.
SHOP, SHOP_LOCAL, SHOP_CLUSTER, SHOP_PROXY = (f"{word}.example.org" for word in ("shop", "local", "cluster", "proxy"))
SHOP_BALANCER = "balancer.example.org"  # a LoadBalancer Service with the Local policy and the nodes' addresses
INGRESSES = (SITE, SITE_TCP, SITE_HTTP)
PORTS = dict.fromkeys(INGRESSES, 80) | {SHOP: 30080, SHOP_LOCAL: 30081, SHOP_CLUSTER: 30082, SHOP_PROXY: 30083}
PORTS[SHOP_BALANCER] = 8000


def _label(name):
    return name.partition(".")[0]


def _ingress(name):
    backend = {"service": {"name": "site", "port": {"number": 80}}}
    rule = {"host": name, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}
    metadata = {"name": _label(name), "namespace": "ingress"}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": {"rules": [rule]}}


def _service(name):
    shop = {"selector": {"app": "shop"}, "local": name in (SHOP, SHOP_LOCAL, SHOP_BALANCER)}
    if name != SHOP_BALANCER:
        return node_port(_label(name), name, port=PORTS[name], **shop)
    ports = [{"port": PORTS[name], "targetPort": 80}]
    return service(_label(name), name, type="LoadBalancer", externalIPs=list(NODES.values()), ports=ports, **shop)


def _shop(node):
    """It stops at once when it is evicted."""
    labels = {"app": "shop", "node": node}
    script = "trap exit TERM; echo ok >/index.html; /bin/busybox httpd -f -h / & wait"
    container = {"name": "web", "image": "registry.invalid/busybox:1", "args": ["sh", "-c", script]}
    container["resources"] = {"requests": {"cpu": "100m"}}
    container["readinessProbe"] = {"tcpSocket": {"port": 80}, "periodSeconds": 5, "timeoutSeconds": 5}
    pod = {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": f"shop-{node}"}, "spec": spec}


def restore(cluster):
    """Makes all of it, with a shop on every node and no annotation that a scenario added."""
    names = [_ingress(name) if name in INGRESSES else _service(name) for name in PORTS]
    cluster.apply(*names, *map(_shop, NODES))
    for name in PORTS:
        annotate(cluster, name, {"dnssource/probe": None, "dnssource/endpoints-from": None})
    until(lambda: cluster.nodes_of("default", "app=shop"), list(NODES))


def annotate(cluster, name, annotations):
    kind, namespace = ("ingress", "ingress") if name in INGRESSES else ("service", "default")
    cluster.patch(kind, _label(name), {"metadata": {"annotations": annotations}}, namespace)


def scale_shop(cluster, node, replicas):
    cluster.patch("deployment", f"shop-{node}", {"spec": {"replicas": replicas}})
    until(lambda: len(cluster.items("pod", "default", labels=f"node={node}")), replicas)
    until(lambda: len(cluster.ready_pods("default", f"node={node}")), replicas)
