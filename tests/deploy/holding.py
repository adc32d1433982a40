"""Stand-ins for cert-manager, and for the network between the API server and a Service."""

import base64

import yaml

from tests.lab.admission import KIND, await_webhook
from tests.lab.certificates import issue
from tests.lab.net import HOST, free_port

ADMISSION = "evictions.dnssource.invalid"


def encoded(file):
    return base64.b64encode(file.read_bytes()).decode()


def apply_with_certificate(kube, rendered, namespace):
    manifests = {(found["kind"], found["metadata"]["name"]): found for found in yaml.safe_load_all(rendered) if found}
    [(name, certificate)] = [
        (name, manifests.pop((kind, name))) for kind, name in list(manifests) if kind == "Certificate"
    ]
    [webhook] = [found for found in manifests.values() if found["kind"] == KIND]
    issuer = manifests.pop(("Issuer", certificate["spec"]["issuerRef"]["name"]))
    assert issuer["metadata"]["namespace"] == certificate["metadata"]["namespace"] == namespace
    assert webhook["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] == f"{namespace}/{name}"

    pair = issue(name, *(f"DNS:{host}" for host in certificate["spec"]["dnsNames"]))
    for each in webhook["webhooks"]:
        each["clientConfig"]["caBundle"] = encoded(pair.certificate)
    secret = {"kind": "Secret", "metadata": {"name": certificate["spec"]["secretName"], "namespace": namespace}}
    kube.create(secret | {"data": {"tls.crt": encoded(pair.certificate), "tls.key": encoded(pair.key)}})
    kube.kubectl("apply", "-n", namespace, "-f", "-", input=yaml.safe_dump_all(manifests.values()))


def route(kube, ports):
    """Leads the webhooks to these ports on loopback, by their names, and any other to a closed one.

    The API server still checks the certificate against the Service's name.
    """
    for configuration in kube.items(KIND):
        for webhook in configuration["webhooks"]:
            if called := webhook["clientConfig"].get("service"):
                spec = {"type": "ExternalName", "externalName": HOST}
                kube.patch("service", called["name"], {"spec": spec}, called["namespace"])
                called["port"] = ports.get(webhook["name"]) or free_port()
        kube.patch(KIND, configuration["metadata"]["name"], {"webhooks": configuration["webhooks"]})


def route_webhook(kube, deployment, running, metrics_port=8080):
    """Checks that the webhook's Service leads to the pod's listener, and waits for the API server to call that."""
    [webhook] = kube.items(KIND)
    called = webhook["webhooks"][0]["clientConfig"]["service"]
    spec = kube.get("service", called["name"], called["namespace"])["spec"]
    assert spec["selector"].items() <= deployment["spec"]["template"]["metadata"]["labels"].items()
    [target] = [port["targetPort"] for port in spec["ports"] if port["port"] == 443]
    route(kube, {ADMISSION: running.port(target)})
    await_webhook(kube, running.forwarded(metrics_port))
