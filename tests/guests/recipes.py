"""The recipes of docs/health.md, read from that page so that the lab tries what it says."""

import re

import yaml

from tests.deploy.shipped import ROOT
from tests.guests import workload
from tests.guests.workload import CHECKED, SHOP_BALANCER, SHOP_CLUSTER, SHOP_LOCAL, SHOP_PROXY, SITE_HTTP

INGRESS, NODE_PORT = "An ingress controller as a DaemonSet", "A NodePort Service"
BALANCER = "A LoadBalancer Service under the Local policy"
FOLLOWS = {SITE_HTTP: INGRESS, SHOP_CLUSTER: NODE_PORT, SHOP_LOCAL: NODE_PORT, SHOP_BALANCER: BALANCER}


def _documents(heading):
    page = (ROOT / "docs/health.md").read_text()
    return list(yaml.safe_load_all(re.search(rf"^### {heading}\n.*?^```yaml\n(.*?)^```", page, re.M | re.S)[1]))


def ingress_flags():
    """With Traefik's Service, and for one domain, so that the other names show the defaults."""
    settings = _documents(INGRESS)[0] | {"endpoints-from": ["ingress/traefik"]}
    return {flag: [f"{CHECKED}={value}" for value in values] for flag, values in settings.items()}


def follow(cluster, *names):
    """Gives each name its recipe's annotations."""
    for name in names:
        if name == SHOP_PROXY:  # from the table of ports
            workload.annotate(cluster, name, {"dnssource/probe": "http:10256/healthz"})
        else:
            workload.annotate(cluster, name, _documents(FOLLOWS[name])[-1]["metadata"]["annotations"])
