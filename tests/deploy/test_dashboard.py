"""The Grafana dashboard: its ConfigMap, and its queries under promtool on the metrics that are really served."""

import json
import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.shipped import AWS, CHART, CONFIG, render, rendered, run
from tests.lab import net
from tests.lab.product import Product
from tests.lab.tools import tool
from tests.sites.flags import among_sites

DASHBOARD = json.loads((CHART / "dashboard.json").read_text())
VARIABLES = {"$namespace": "dns", "$job": "web", "$__rate_interval": "5m"}
TARGETS = [(panel["title"], target) for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
CONFIG_MAP = "ConfigMap", "dnssource-dashboard"


def filled(query):
    return re.sub(r"\$\w+", lambda match: VARIABLES[match[0]], query)


@pytest.fixture(scope="module")
def samples():
    with Product("--manifests", CONFIG / "sample/cluster.yaml", *among_sites()) as product:
        page = net.http("GET", f"{product.metrics_url}/metrics").data.decode()
    return [sample for family in text_string_to_metric_families(page) for sample in family.samples]


def scraped(samples, instance, values, job="web"):
    """As Prometheus would store them."""
    for sample in samples:
        labels = sample.labels | {"namespace": "dns", "job": job, "instance": instance}
        selector = ",".join(f'{key}="{value}"' for key, value in labels.items())
        yield {"series": f"{sample.name}{{{selector}}}", "values": values}


def promtool_finds(tmp_path, series, expected):
    """Each query must give exactly one sample, with the expected value."""
    checks = [
        {"expr": query, "eval_time": "10m", "exp_samples": [{"labels": "{}", "value": value}]}
        for query, value in expected.items()
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [test]}))
    assert "SUCCESS" in run(tool("promtool"), "test", "rules", tmp_path / "test.yaml")


def test_every_metric_and_label_is_served(samples):
    served = {sample.name: {*sample.labels, "namespace", "job", "instance"} for sample in samples}
    variables = [{"expr": each["query"]} for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
    for target in [*variables, *(target for _, target in TARGETS)]:
        query = target["expr"]
        labels = re.findall(r"(?:by|on) \((\w+)\)", query) + re.findall(r'(\w+)="', query)
        labels += re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
        metrics = re.findall(r"(?:dnssource|process)_\w+", query)
        assert metrics and all(served[metric] >= set(labels) for metric in metrics), query


def test_every_query_gives_something_on_those_metrics(samples, tmp_path):
    expected = {f"count({filled(target['expr'])}) > bool 0": 1 for _, target in TARGETS}
    promtool_finds(tmp_path, list(scraped(samples, "a", "1+1x10")), expected)


def test_two_replicas_do_not_double_a_count_and_another_release_does_not_show(samples, tmp_path):
    series = [*scraped(samples, "a", "1x10"), *scraped(samples, "b", "1x10"), *scraped(samples, "c", "9x10", "other")]
    queries = {title: filled(target["expr"]) for title, target in TARGETS}
    expected = {"Ready replicas": 2, "Names with no address": 1, "Names falling back": 1, "Problems": 1}
    promtool_finds(tmp_path, series, {queries[title]: value for title, value in expected.items()})
    promtool_finds(tmp_path, [], {queries["Ready replicas"]: 0})


def test_the_chart_has_it_only_when_asked_and_never_in_a_rehearsal():
    assert CONFIG_MAP not in rendered(AWS)
    assert CONFIG_MAP not in rendered(AWS | {"dashboard": True, "rehearsal": True})


def test_grafanas_sidecar_finds_one_for_each_release():
    values = AWS | {"dashboard": True, "serviceMonitor": True, "monitoringLabels": {"release": "prometheus"}}
    objects = rendered(values)
    assert (
        objects[CONFIG_MAP]["metadata"]["labels"].items() >= {"grafana_dashboard": "1", "release": "prometheus"}.items()
    )
    [(file, text)] = objects[CONFIG_MAP]["data"].items()
    ours = json.loads(text)
    assert file.endswith(".json") and ours["panels"] == DASHBOARD["panels"]
    _, namespace, job = (each.get("current", {}).get("value") for each in ours["templating"]["list"])
    assert objects["Service", job]["metadata"]["namespace"] == namespace

    elsewhere = yaml.safe_load(render(values, "-n", "shop", "--show-only=templates/dashboard.yaml").stdout)
    [(other_file, text)] = elsewhere["data"].items()
    assert other_file != file and all(json.loads(text)[key] != ours[key] for key in ("uid", "title"))
