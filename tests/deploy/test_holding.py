"""Holding drains with kustomize, and with external-dns's chart."""

import shutil

import pytest
import yaml

from tests.deploy import shipped
from tests.deploy.cluster import anchors
from tests.deploy.holding import apply_with_certificate, route_webhook
from tests.deploy.kubelet import Pod
from tests.deploy.shipped import AWS, CONFIG, block, helm_template, rendered, run, values_files
from tests.lab.objects import node, node_port, pod
from tests.lab.tools import tool
from tests.lab.wait import eventually

POLICY = "ValidatingAdmissionPolicy"


def rules_of(policy):
    return [each["expression"].split() for each in policy["spec"]["validations"]]


def holds_a_drain(kube, *, anchored=False):
    deployment = shipped.deployment(kube)
    kube.create(node("n1"), node("n2"), node_port("web", "web.example.org"), pod("app-1", "n1"))
    with Pod(kube, deployment) as running:
        route_webhook(kube, deployment, running.start())
        eventually(lambda: anchors(kube).keys(), {"n1", "n2"} if anchored else set())
        kube.cordon("n1")
        assert "web.example.org" in kube.evict("app-1")


@pytest.mark.parametrize("overlay", ["sidecar", "standalone"])
def test_the_component_holds_a_drain_under_any_namespace_and_suffix(kube, tmp_path, overlay):
    shutil.copytree(CONFIG, tmp_path / "config")
    (tmp_path / "mine").mkdir()
    own = f"namespace: edge\nnameSuffix: -two\nresources: [../config/overlays/{overlay}]\n"
    (tmp_path / "mine/kustomization.yaml").write_text(own + block("deploying.md", "components/hold-drains"))
    kube.namespace("edge", shipped.RESTRICTED)
    apply_with_certificate(kube, run(tool("kubectl"), "kustomize", tmp_path / "mine"), "edge")
    holds_a_drain(kube, anchored=True)

    # The anchors and their policy are the chart's.
    chart = rendered(AWS | {"holdDrains": True})
    [policy], [binding], [template] = map(kube.items, (POLICY, POLICY + "Binding", "PodTemplate"))
    assert binding["spec"]["policyName"] == policy["metadata"]["name"]
    assert '"system:serviceaccount:edge:dnssource-two"' in policy["spec"]["matchConditions"][0]["expression"]
    assert rules_of(policy) == rules_of(chart[POLICY, "dnssource.dnssource"])
    theirs = chart["PodTemplate", "dnssource-anchor"]["template"]
    assert template["template"]["metadata"]["annotations"] == theirs["metadata"]["annotations"]
    for key in ("tolerations", "terminationGracePeriodSeconds"):
        assert template["template"]["spec"][key] == theirs["spec"][key]


def test_the_helm_values_hold_a_drain(kube, tmp_path):
    shutil.copytree(CONFIG, tmp_path / "config")
    (tmp_path / "holding").mkdir()
    (tmp_path / "holding/kustomization.yaml").write_text(block("deploying.md", "hold-drains/objects"))
    beside = run(tool("kubectl"), "kustomize", tmp_path / "holding")
    release = helm_template(*values_files("hold-drains-embedded"))
    kube.namespace("external-dns", shipped.RESTRICTED)
    apply_with_certificate(kube, f"{release}\n---\n{beside}", "external-dns")
    holds_a_drain(kube)


def test_the_embedded_values_repeat_the_arguments_that_they_replace():
    def args(name):
        return yaml.safe_load((CONFIG / "helm" / f"{name}.yaml").read_text())["provider"]["webhook"]["args"]

    assert set(args("embedded")) < set(args("hold-drains-embedded"))
