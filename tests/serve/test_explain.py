"""`explain`, `status` and the log."""

import contextlib
import json
import os
import pty
import subprocess

import pytest

from tests.lab.net import free_port
from tests.lab.objects import PREFIX, gateway, http_route, load_balancer, node, node_port, service
from tests.lab.process import environment
from tests.lab.product import COMMAND, run
from tests.lab.wait import eventually
from tests.serve.stage import SHOP, WEB, adjust, create, endpoint, ips, rfc2136

HOSTILE = "\x1b[31m[bold]x[/bold]\nforged line"


def words(text):
    return [line.split() for line in text.splitlines()]


def on_a_terminal(*args):
    ours, theirs = pty.openpty()
    env = environment({"TERM": "xterm", "COLUMNS": 200})
    with subprocess.Popen([*COMMAND, *args], stdout=theirs, stderr=theirs, env=env), open(ours, "rb", 0) as screen:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal tells that the program has gone
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode()


def test_an_instance_and_manifests_give_the_same_explanation(stage, serve):
    stage.put(node("n2", taints=["karpenter.sh/disrupted"]))
    product = serve(*stage.flags)
    asked, read = run("explain", "Web.example.org.", f"--url={product.url}"), run("explain", WEB, *stage.flags)
    assert asked.stdout == read.stdout
    assert ["n2", "-", "192.0.2.2", "withheld", "Leaving", "(taint", "karpenter.sh/disrupted:NoSchedule)"] in words(
        asked.stdout
    )

    create(product, endpoint(SHOP, *ips(2, 3)))
    names = json.loads(run("explain", "n2", f"--url={product.url}", "-o", "json").stdout)["names"]
    assert [(name["name"], name["members"][0]["verdict"]) for name in names] == [(SHOP, "withheld"), (WEB, "withheld")]


def test_a_route_and_its_gateway_are_explained_with_what_checks_their_names(stage, serve):
    stage.put(gateway("edge", ips(1, 2)), http_route("shop", SHOP, "edge"))
    product = serve(*stage.flags)
    create(product, endpoint(SHOP, *ips(1, 2), resource="httproute/default/shop"))
    text = run("explain", "gateway/default/edge", f"--url={product.url}").stdout
    assert ["n2", "-", "192.0.2.2", "published", "no", "mark"] in words(text)
    assert "Nothing checks this name" in text and "annotate httproute/default/shop with dnssource/probe" in text
    assert [name["name"] for name in product.get("/explain?subject=HTTPRoute/default/shop").json()["names"]] == [SHOP]
    assert "only a running instance knows" in run("explain", "httproute/default/shop", *stage.flags).stderr


def test_a_supposed_cordon_shows_what_the_real_one_then_does(stage, serve):
    stage.put(*(node(f"n{i}") for i in range(1, 9)))
    product = serve(*stage.flags, "--max-targets=3")
    before = product.dig(WEB)
    victim = "n" + before[0].rpartition(".")[2]
    create(product, endpoint(SHOP, before[0]))
    alone, swapped = product.get(f"/explain?cordon={victim}").json()["effects"]
    assert (alone["name"], alone["removed"], alone["fallsBack"], product.dig(WEB)) == (SHOP, [], True, before)
    assert "would fall back" in run("explain", "--cordon", victim, f"--url={product.url}").stdout
    stage.cordon(victim)
    eventually(lambda: set(product.dig(WEB)), set(before) - set(swapped["removed"]) | set(swapped["added"]))
    assert swapped["removed"] == before[:1]


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        (service("x"), "no valid name"),
        (service("x", SHOP), "needs internal-hostname"),
        (load_balancer("x", SHOP, ()), "no target from the load balancer's status"),
        (load_balancer("x", "a.example.net"), "outside --domain-filter"),
        (load_balancer("x", SHOP, annotations={PREFIX + "controller": "other"}), "controller annotation"),
        (node_port("x", SHOP, annotations={"dnssource/node-selector": "("}), "selects no node"),
    ],
)
def test_a_service_without_a_record_gets_its_reason(stage, manifest, reason):
    stage.put(manifest)
    (note,) = json.loads(run("explain", "service/default/x", *stage.flags, "-o", "json").stdout)["notes"]
    assert note.startswith("no record: ") and reason in note


def test_what_is_unknown_or_unreachable_gets_one_line(stage, serve):
    url = f"--url={serve(*stage.flags).url}"
    nowhere = f"--url=http://127.0.0.1:{free_port()}"
    for args, expected in (
        (("explain", "wbe.example.org", url), f"nearest: {WEB}"),
        (("explain", "service/defualt/web", url), "nearest: service/default/web"),
        (("explain", "node/n11", url), "nearest: node/n1"),
        (("wait-drained", "n11", url), "nearest: n1"),
        (("status", nowhere), "cannot reach"),
        (("wait-drained", "n1", nowhere, "--timeout=1s"), "cannot reach"),
    ):
        result = run(*args)
        (line,) = result.stderr.splitlines()
        assert (result.returncode, result.stdout, expected in line) == (1, "", True)


def test_status_groups_withheld_nodes_with_the_control_plane_first(stage, serve):
    control = {"node-role.kubernetes.io/control-plane": ""}
    stage.put(*(node(f"w{i}", unschedulable=True) for i in (8, 5, 7, 6, 9)), node("a1", ready=False))
    stage.put(node("b1", ready="Unknown"), node("z1", ready="Unknown", labels=control))
    url = f"--url={serve(*stage.flags).url}"
    text = run("status", url).stdout
    assert words(text)[-3:] == words("Unreachable 2 z1, b1\nCordoned 5 w5, w6, w7 and 2 more\nNotReady 1 a1")
    assert run("status", url).stdout == text
    assert len(json.loads(run("status", url, "-o", "json").stdout)["withheld"][1]["nodes"]) == 5


def test_a_change_of_marks_is_logged_once_with_its_cause_and_reach(stage, serve):
    stage.put(load_balancer("shop", SHOP, ips(1, 2)), load_balancer("other", "other.example.org", ips(3)))
    product = serve(*stage.flags, "--log-format=json", "--log-level=debug")
    stage.put(node("n1", ready=False))
    eventually(lambda: product.dig(WEB), ips(2, 3))
    stage.put(node("n1", ready=False, labels={"unrelated": "yes"}), node("n4"))
    eventually(lambda: product.dig(WEB), ips(2, 3, 4))
    entries = [json.loads(line) for line in product.log.splitlines()]
    (entry,) = (entry for entry in entries if entry.get("node") == "n1")
    assert (entry["level"], entry["marks"], entry["cause"], entry["names"]) == (
        "info",
        "NotReady",
        "condition Ready=False",
        2,
    )
    verdicts = [entry for entry in entries if entry.get("name") == SHOP]
    assert (verdicts[-1]["level"], verdicts[-1]["marked"]) == ("debug", "n1:withheld:NotReady")
    assert product.metric("dnssource_withheld_nodes", mark="NotReady") == 1


def test_users_text_stays_text_in_the_log_and_on_a_terminal(stage, serve):
    annotations = {PREFIX + "set-identifier": HOSTILE, PREFIX + "ttl": HOSTILE}
    stage.put(
        node_port("web", WEB, annotations=annotations),
        node("n1", zone=HOSTILE, taints=["karpenter.sh/disrupted=\x1b[31m\nforged"]),
    )
    product = serve(*stage.flags, "--log-level=debug")
    piped, shown = (
        run("explain", WEB, f"--url={product.url}").stdout,
        on_a_terminal("explain", WEB, f"--url={product.url}"),
    )
    assert "\x1b" not in piped + product.log
    assert "\x1b[32mpublished" in shown and "─" in shown and "─" not in piped
    for text in (piped, shown, product.log):
        assert r"\x1b[31m[bold]x[/bold]\nforged line" in text
        assert "\nforged" not in text


def test_a_terminal_gets_a_countdown(stage, serve):
    stage.cordon("n1")
    shown = on_a_terminal("wait-drained", "n1", f"--url={serve(*stage.flags).url}", "--timeout=4s")
    assert len({line for line in shown.split("\r") if line.startswith("\x1b[Kout of every shared name")}) > 1


def test_plan_and_status_show_a_dry_run_and_check_fails_on_a_failing_backend(stage, serve, bind):
    product = serve(*stage.flags, *rfc2136(bind))
    create(product, *adjust(product))
    url = f"--url={product.url}"
    assert "DNS holds what it should." in run("plan", url).stdout
    product.args.append("--dry-run")
    stage.cordon("n1")
    product.stop()
    bind.replace(WEB, "A", *ips(1, 2, 3))
    product.start()
    assert f"{WEB} A 192.0.2.1, 192.0.2.2, 192.0.2.3 (TTL 300) 192.0.2.2, 192.0.2.3 (TTL 60) push".split() in words(
        run("plan", url).stdout
    )
    checked = run("status", "--check", url)
    assert checked.returncode == 0
    assert "dry run" in checked.stdout

    bind.stop()
    assert run("plan", url).returncode == 1
    assert run("status", url).returncode == 0
    checked = run("status", "--check", url)
    assert checked.returncode == 1
    assert "the backend is failing" in checked.stderr
