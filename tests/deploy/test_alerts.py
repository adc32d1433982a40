"""The alert rules, under promtool and against the metrics that are really served."""

import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.shipped import CONFIG, run
from tests.lab import net
from tests.lab.tools import tool
from tests.sites.flags import among_sites

FILE = CONFIG / "alerts.yaml"
RULES = {rule["alert"]: rule for group in yaml.safe_load(FILE.read_text())["groups"] for rule in group["rules"]}
# For each alert: a series, and its values over an hour when all is well and when not. Samples are a minute apart.
CASES = {
    "DnssourceAbsent": ("dnssource_build_info", "1x60", "1x10"),
    "DnssourceNotReady": ("dnssource_ready", "1x57 0x2", "0x60"),
    "DnssourceWatchStale": ("dnssource_watch_age_seconds", "65x60", "0+60x60"),
    "DnssourceBackendFailing": ("dnssource_backend_failing", "0x57 1x2", "1x60"),
    "DnssourceStateFailing": ("dnssource_state_failing", "0x57 1x2", "1x60"),
    "DnssourceLeaseVacant": ("dnssource_lease_vacant", "0x58 1x1", "1x60"),
    "DnssourceChangesPending": ("dnssource_pending_names", "0x57 9x2", "1x60"),
    "DnssourceNoAddress": ("dnssource_names_without_address", "0x57 1x2", "1x60"),
    "DnssourcePeerSilent": ('dnssource_peer_silent{peer="b"}', "0x58 1x1", "1x60"),
    "DnssourceFallingBack": ("dnssource_names_falling_back", "0x54 1x5", "1x60"),
    "DnssourceProbesIgnored": ("dnssource_names_ignoring_probes", "0x58 1x1", "1x60"),
    "DnssourceSyncStale": ("dnssource_last_sync_timestamp_seconds", "0x50 3060+60x9", "60x60"),
    "DnssourceNoSync": ("dnssource_awaiting_first_sync", "0x40 1x10 0x8", "1x60"),
    "DnssourceServfail": ('dnssource_dns_queries_total{rcode="SERVFAIL"}', "0x54 0+9x5", "0+9x60"),
    "DnssourceHoldCutShort": ('dnssource_holds_ended_total{reason="max-hold"}', "3x60", "0x50 1x9"),
    "DnssourceEvictionsUnjudged": ('dnssource_evictions_total{result="failed"}', "3x60", "0x50 1x9"),
    "DnssourceAdmissionCheckFailing": ('dnssource_admission_check_failing{reason="unreachable"}', "0x57 1x2", "1x60"),
    "DnssourceProblems": ("dnssource_problems", "0x50 1x9", "1x60"),
}


def test_promtool_accepts_the_rules():
    assert f"{len(CASES)} rules found" in run(tool("promtool"), "check", "rules", "--lint-fatal", FILE)


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_fires_in_lasting_trouble_and_not_before(alert, tmp_path):
    series, well, unwell = CASES[alert]
    ever_fired = f'count(count_over_time(ALERTS{{alertname="{alert}", alertstate="firing"}}[1h]))'
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}],
            "promql_expr_test": [{"expr": ever_fired, "eval_time": "1h", "exp_samples": samples}],
        }
        for values, samples in ((well, []), (unwell, [{"labels": "{}", "value": 1}]))
    ]
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(FILE)], "tests": tests}))
    assert "SUCCESS" in run(tool("promtool"), "test", "rules", tmp_path / "test.yaml")


def test_every_metric_and_label_in_the_rules_is_served(serve):
    product = serve("--manifests", CONFIG / "sample/cluster.yaml", *among_sites())
    page = net.http("GET", f"{product.metrics_url}/metrics").data.decode()
    served = {
        sample.name: sample.labels for family in text_string_to_metric_families(page) for sample in family.samples
    }
    for rule in RULES.values():
        [metric] = re.findall(r"dnssource_\w+", rule["expr"])
        labels = re.findall(r'(\w+)="', rule["expr"]) + re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))
        assert served[metric].keys() >= set(labels)
