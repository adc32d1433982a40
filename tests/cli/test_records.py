import json
import re

import pytest
import yaml

from tests.lab.objects import PREFIX, endpoint, endpoint_slice, external_name, headless, load_balancer, node, node_port
from tests.lab.product import run

CLUSTER = yaml.safe_dump_all(
    [
        node("n1", unschedulable=True),
        node_port("web", "web.example.org", annotations={PREFIX + "ttl": "soon"}),
        load_balancer("lb", "lb.example.org", annotations={PREFIX + "set-identifier": "blue"}),
    ]
)


def test_json_goes_to_stdout_and_each_warning_to_stderr_once():
    result = run("records", "--manifests=-", "-o", "json", input=CLUSTER)
    assert json.loads(result.stdout)[1] == {
        "dnsName": "web.example.org",
        "recordType": "A",
        "targets": ["192.0.2.1"],
        "recordTTL": 60,
        "labels": {"resource": "service/default/web"},
    }
    ttl, floor = result.stderr.splitlines()
    assert "'soon'" in ttl and "service/default/web" in ttl and "falling back" in floor


def test_the_table_is_plain_in_a_pipe():
    assert run("records", "--manifests=-", input=CLUSTER).stdout.splitlines() == [
        "NAME                   TYPE  TTL  TARGETS      RESOURCE",
        "lb.example.org (blue)  A     60   203.0.113.1  service/default/lb",
        "web.example.org        A     60   192.0.2.1    service/default/web",
    ]


def test_a_character_that_the_locale_lacks_is_escaped():
    cluster = yaml.safe_dump(load_balancer("lb", "lb.example.org", annotations={PREFIX + "set-identifier": "blå"}))
    result = run("records", "--manifests=-", input=cluster, env={"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, r"bl\xe5" in result.stdout) == (0, True)


def test_a_manifest_that_does_not_parse_gives_no_records():
    result = run("records", "--manifests=-", "-o", "json", input=CLUSTER + "---\nkind: [\n")
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)


def advice(result):
    """The command to run for each kind that is missing."""
    return dict(re.findall(r"hold no (\w+), .* 'kubectl (.*)'", result.stderr))


@pytest.mark.parametrize(
    ("dump", "missing"),
    [("get all -o yaml", ["Node", "EndpointSlice"]), ("cluster-info dump", ["EndpointSlice"])],
)
def test_a_dump_that_lacks_a_kind_gets_the_command_that_completes_it(kube, tmp_path, dump, missing):
    web = node_port("web", "web.example.org", local=True, selector=None)
    kube.create(node("n1"), node("n2"), web, endpoint_slice("web", endpoint("10.244.2.1", "n2")))
    (tmp_path / "dump.yaml").write_text(kube.kubectl(*dump.split()))
    commands = advice(run("records", "--manifests", tmp_path))
    assert list(commands) == missing
    for kind, command in commands.items():
        (tmp_path / f"{kind}.yaml").write_text(kube.kubectl(*command.split()))
    whole = run("records", "--manifests", tmp_path, "-o", "json")
    assert whole.stderr == ""
    assert [record["targets"] for record in json.loads(whole.stdout) if record["recordType"] == "A"] == [["192.0.2.2"]]


def test_the_pods_behind_a_headless_service_are_missed_too():
    cluster = [node("n1"), headless("db", "db.example.org"), endpoint_slice("db", endpoint("10.244.1.1", pod="db-1"))]
    assert list(advice(run("records", "--manifests=-", input=yaml.safe_dump_all(cluster)))) == ["Pod"]


def test_a_kind_that_no_record_needs_is_not_missed():
    cluster = [external_name("db", "db.example.org"), node_port("unnamed", local=True)]
    assert run("records", "--manifests=-", input=yaml.safe_dump_all(cluster)).stderr == ""
