import json

import yaml

from tests.lab.objects import PREFIX, load_balancer, node, node_port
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


def test_a_manifest_that_does_not_parse_gives_no_records():
    result = run("records", "--manifests=-", "-o", "json", input=CLUSTER + "---\nkind: [\n")
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
