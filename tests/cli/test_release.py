"""With a kubeconfig and no --url, commands find the release and ask it, through a real API server."""

import json
import subprocess
from contextlib import aclosing

import pytest
import yaml

from dnssource.cli import release as release_module
from dnssource.cli.asking import Nearest
from dnssource.cli.instance import AtUrl, Foreign, NotFound, NothingListens, Unreachable
from dnssource.cli.release import NotThere, Release
from dnssource.model.errors import Failure, UsageError
from dnssource.report.views import Drain, Status
from dnssource.settings.table import Cluster
from tests.cli.kubelet import NODE, Kubelet
from tests.deploy import shipped
from tests.lab import net
from tests.lab.objects import node, node_port, write_manifests
from tests.lab.process import environment
from tests.lab.product import COMMAND, Product, run
from tests.lab.tools import tool
from tests.lab.wait import eventually, eventually_async

WEB = "web.example.org"
RUNNING = {"running": {}}
# The least that `kubectl port-forward deploy/NAME` is given, less its right to read the Deployment and the pod.
FORWARDING = {"pods": ["list"], "pods/portforward": ["get", "create"]}


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    """It knows of nodes that the cluster lacks, so its answers cannot be mistaken for a reading of the cluster."""
    objects = node("n1"), node("n2", unschedulable=True), node("n3", external=()), node_port("web", WEB)
    with Product("--manifests", write_manifests(tmp_path_factory.mktemp("release") / "a.yaml", *objects)) as product:
        yield product


@pytest.fixture(scope="module")
def chart_pod():
    return shipped.rendered(shipped.AWS)["Deployment", "dnssource"]["spec"]["template"]


@pytest.fixture
def kubelet(kube):
    with Kubelet() as kubelet:
        kube.create(kubelet.node())
        yield kubelet


@pytest.fixture
def start(kube, kubelet, chart_pod):
    """Creates a pod as a Deployment would. `listener` is what answers on its `port`."""

    def start(name, listener, *, template=chart_pod, port=8889, namespace="dns", labels=(), state=RUNNING, on=NODE):
        spec = template["spec"] | {"nodeName": on}
        status = {
            f"{key[:-1]}Statuses": [
                {"name": each["name"], "state": state, "ready": False, "restartCount": 0, "image": "x", "imageID": ""}
                for each in spec.get(key, ())
            ]
            for key in ("containers", "initContainers")
        }
        metadata = {"name": name, "namespace": namespace, "labels": template["metadata"]["labels"] | dict(labels)}
        kube.create({"kind": "Pod", "metadata": metadata, "spec": spec, "status": status if on else {}})
        kubelet.ports[name, port] = listener and listener.webhook_port

    return start


def cluster(kubeconfig):
    return Cluster(str(kubeconfig), None, ())


async def status_by(kubeconfig, wanted=""):
    async with aclosing(Release(cluster(kubeconfig), wanted)) as release:
        return await release.get(Status, "status"), release.shown


def allow(kube, rights, namespace="dns"):
    """Gives `nobody` rights in one namespace, and returns a kubeconfig whose context is in another."""
    rules = [{"apiGroups": [""], "resources": [resource], "verbs": verbs} for resource, verbs in rights.items()]
    metadata = {"name": "asking", "namespace": namespace}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "asking"}
    binding = {"roleRef": role, "subjects": [{"kind": "User", "name": "nobody"}]}
    kube.create({"kind": "Role", "metadata": metadata, "rules": rules})
    kube.create({"kind": "RoleBinding", "metadata": metadata, **binding})
    eventually(lambda: kube.request("GET", f"/api/v1/namespaces/{namespace}/pods", token=kube.tokens["nobody"]))
    return kube.kubeconfig("nobody")


def test_each_command_asks_the_release_with_no_more_than_a_port_forwards_rights(kube, start, product):
    start("web-0", product, namespace="dnssource")
    flags = "--kubeconfig", allow(kube, FORWARDING, "dnssource"), "-o", "json"
    status = run("status", *flags)
    assert json.loads(status.stdout)["nodes"] == 3
    assert f"asking the pod dnssource/web-0 through {kube.url}" in status.stderr
    assert json.loads(run("explain", "node/n2", *flags).stdout)["causes"][0]["mark"] == "Cordoned"
    assert json.loads(run("plan", *flags).stdout)["changes"] == []
    assert "nothing withholds it" in run("wait-drained", "n1", "--timeout=0s", *flags).stderr
    used = {(each["verb"], each["objectRef"].get("subresource")) for each in kube.audit("nobody")}
    assert used == {("list", None), ("get", "portforward")}


@pytest.mark.parametrize("way", ["overlay", "external-dns's chart"])
async def test_the_other_ways_to_install_it_are_found_too(kube, start, product, way):
    if way == "overlay":
        text = shipped.run(tool("kustomize"), "build", shipped.CONFIG / "overlays" / "sidecar")
    else:
        text = shipped.helm_template(*shipped.values_files("embedded"))
    [template] = (
        each["spec"]["template"] for each in yaml.safe_load_all(text) if each and each["kind"] == "Deployment"
    )
    start("web-0", product, template=template, port=8888)
    assert (await status_by(kube.kubeconfig()))[0].nodes == 3


async def test_with_no_release_it_says_what_it_looked_for(kube, start):
    other = {"name": "webhook", "image": "registry.invalid/another-provider", "args": ["serve"]}
    labels = {"app.kubernetes.io/name": "external-dns"}
    start("theirs", None, template={"metadata": {"labels": labels}, "spec": {"containers": [other]}})
    with pytest.raises(NotThere, match=r"no pod in the cluster runs dnssource with the label app\.kubernetes\.io/name"):
        await status_by(kube.kubeconfig())


async def test_among_several_releases_one_must_be_named(kube, start, product):
    start("a", product)
    start("b", product, labels={"app.kubernetes.io/instance": "trial"})
    start("c", product, namespace="shop")
    with pytest.raises(UsageError, match=r"--release with one of dns/dnssource, dns/trial, shop/dnssource$"):
        await status_by(kube.kubeconfig())
    with pytest.raises(UsageError, match=r"one of dns/dnssource, shop/dnssource$"):
        await status_by(kube.kubeconfig(), "dnssource")
    with pytest.raises(NotThere, match=r"the release dns/tiral has no pod; there is dns/dnssource, dns/trial$"):
        await status_by(kube.kubeconfig(), "dns/tiral")
    assert (await status_by(kube.kubeconfig(), "trial"))[1] == "the pod dns/b"
    assert (await status_by(kube.kubeconfig(), "shop/dnssource"))[1] == "the pod shop/c"


async def test_rights_in_one_namespace_suffice_if_the_context_or_the_flag_names_it(kube, start, product):
    start("a", product)
    kubeconfig = allow(kube, FORWARDING)
    with pytest.raises(NotThere, match=r"no permission to list pods in the namespace default or .*--release NAMESPACE"):
        await status_by(kubeconfig)
    assert await status_by(kubeconfig, "dns/dnssource")
    config = json.loads(kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = "dns"
    kubeconfig.write_text(json.dumps(config))
    assert await status_by(kubeconfig)


async def test_a_missing_right_to_forward_is_named_and_not_waited_for(kube, start, product):
    start("a", product)
    with pytest.raises(Failure, match="no permission to get pods/portforward in namespace dns") as refusal:
        await status_by(allow(kube, {"pods": ["list"]}), "dns/dnssource")
    assert not isinstance(refusal.value, Unreachable)


async def test_each_pod_that_cannot_answer_is_told_with_its_cause(kube, start, product):
    start("a", product, on="")
    start("b", product, state={"waiting": {"reason": "CrashLoopBackOff"}})
    start("c", product, port=1)
    start("d", product, on="deleted")
    with pytest.raises(Unreachable) as failure:
        await status_by(kube.kubeconfig())
    *causes, deleted = str(failure.value).split("; ")
    assert deleted.startswith("d: the API server answers 404") and '"deleted" not found' in deleted
    assert causes == [
        "no pod of the release dns/dnssource can answer: a: it has no node yet",
        "b: dnssource is not running in it (CrashLoopBackOff)",
        "c: its port 8889 cannot be reached: error forwarding port 8889 to pod c: connection refused",
    ]


async def test_a_replica_that_has_not_read_the_cluster_is_asked_only_if_no_other_is_ready(
    kube, start, product, serve, monkeypatch
):
    unready = serve("--kubeconfig", kube.kubeconfig(server=f"https://{net.HOST}:{net.free_port()}"), wait=False)
    eventually(lambda: unready.get("/status"))
    start("a", unready)
    status, _ = await status_by(kube.kubeconfig())
    assert "the cluster has not been read yet" in status.faults
    monkeypatch.setattr(release_module, "_HOLDER_SECONDS", 60)  # on a starved machine too
    start("b", product)
    assert (await status_by(kube.kubeconfig()))[1] == "the pod dns/b"


async def test_of_two_replicas_the_holder_is_asked_unless_its_node_is_silent(kube, kubelet, start, serve, monkeypatch):
    flags = "--kubeconfig", kube.kubeconfig("dnssource"), "--lease=default/dns"
    holder = serve(*flags)
    await eventually_async(lambda: holder.metric("dnssource_lease_held"))
    start("a", serve(*flags))
    start("b", holder)
    monkeypatch.setattr(release_module, "_HOLDER_SECONDS", 60)
    status, asked = await status_by(kube.kubeconfig())
    assert (status.lease.held, asked) == (True, "the pod dns/b")

    monkeypatch.setattr(release_module, "_HOLDER_SECONDS", 0.1)
    kubelet.ports["b", 8889] = None
    status, asked = await status_by(kube.kubeconfig())
    assert (status.lease.held, asked) == (False, "the pod dns/a")


async def test_questions_share_one_port_forward(kube, kubelet, start, product):
    start("a", product)
    async with aclosing(Release(cluster(kube.kubeconfig()), "")) as release:
        with pytest.raises(NotFound, match="not known"):
            await release.get(Drain, "drained", "n1 x\r\n?")
        assert [(await release.get(Drain, "drained", name)).node for name in ("n1", "n2")] == ["n1", "n2"]
    assert kubelet.opened == ["a"]


def test_wait_drained_follows_the_release_to_its_next_pod(kube, start, serve, stage):
    stage.put(node_port("web", WEB, annotations={"external-dns.kubernetes.io/ttl": "1"}))
    start("old", instance := serve(*stage.flags))
    command = [*COMMAND, "wait-drained", "n1", f"--kubeconfig={kube.kubeconfig()}", "--timeout=2m"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment()) as waiting:
        assert "dns/old" in waiting.stderr.readline() and waiting.stderr.readline().startswith("waiting: ")
        kube.delete("pod", "old", "dns")
        instance.kill()
        stage.cordon("n1")
        start("new", serve(*stage.flags))
        assert waiting.wait() == 0
        assert "dns/new" in waiting.stderr.read()


async def test_an_instance_on_this_machine_comes_first_and_the_release_next(kube, kubelet, start, product, tmp_path):
    async def asked(url, kubeconfig):
        async with aclosing(Nearest(AtUrl(url), cluster(kubeconfig))) as nearest:
            await nearest.get(Status, "status")
            return nearest.shown

    nowhere, foreign = f"http://{net.HOST}:{net.free_port()}", product.metrics_url
    with pytest.raises(NothingListens, match="nothing listens there, and there is no kubeconfig"):
        await asked(nowhere, tmp_path / "none")
    with pytest.raises(NothingListens, match="nothing listens there, and the release cannot be found: no pod"):
        await asked(nowhere, kube.kubeconfig())
    with pytest.raises(Foreign, match="is not dnssource's"):
        await asked(foreign, kube.kubeconfig())
    start("a", product)
    assert (await asked(product.url, kube.kubeconfig()), kubelet.opened) == (product.url, [])
    assert [await asked(url, kube.kubeconfig()) for url in (nowhere, foreign)] == ["the pod dns/a"] * 2


def test_the_usual_kubeconfig_needs_no_flag(kube, start, product):
    start("a", product)
    with net.fixed_port(8888):
        assert json.loads(run("status", "-o", "json", env={"KUBECONFIG": kube.kubeconfig()}).stdout)["nodes"] == 3


def test_explain_reads_the_cluster_itself_for_flags_of_its_own_or_without_a_release(kube, kubelet, start, product):
    explain = "explain", f"node/{NODE}", "--kubeconfig", kube.kubeconfig()
    alone = run(*explain)
    assert alone.returncode == 0 and "reading the cluster instead" in alone.stderr
    start("a", product)
    assert (run(*explain, "--min-targets=2").returncode, kubelet.opened) == (0, [])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--kubeconfig=absent"], "cannot use the kubeconfig absent: no such file"),
        (["--release=A/b/c"], "is not NAME or NAMESPACE/NAME"),
        (["--release=a", "--url=http://127.0.0.1:9"], "cannot be combined"),
    ],
)
def test_wrong_usage_is_refused_at_once(tmp_path, flags, cause):
    result = run("wait-drained", "n1", *flags, cwd=tmp_path)
    assert (result.returncode, cause in result.stderr) == (2, True)
