import re
import subprocess
import sys

import pytest

from dnssource import __version__
from dnssource.cli.arguments import parse_arguments
from dnssource.model.errors import UsageError
from dnssource.model.names import HostPort
from dnssource.settings.load import load_settings, unknown_variables
from dnssource.settings.table import TITLES
from tests.derive.world import settings
from tests.lab.product import run
from tests.lab.tools import tool


def refusal(*args, env=None):
    result = run(*args, env=env)
    assert (result.returncode, result.stdout) == (2, "")
    return [line.removeprefix("dnssource: ") for line in result.stderr.splitlines()]


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("DNSSOURCE_CONFIG", str(tmp_path / "settings.yaml"))
    return tmp_path / "settings.yaml"


def test_a_flag_beats_a_variable_which_beats_the_file(config, monkeypatch):
    config.write_text("max-targets: 1\nrejoin_delay: 1\ndefault-ttl: 1\nnamespace: [a, b]\npush: no\ncontext:\n")
    for name, value in {"MAX_TARGETS": "2", "REJOIN_DELAY": "2m", "DEFAULT_TTL": "", "NAMESPACE": "c"}.items():
        monkeypatch.setenv(f"DNSSOURCE_{name}", value)
    loaded = settings("--max-targets=3")
    assert (loaded.nodes.max_targets, loaded.nodes.rejoin_delay, loaded.nodes.default_ttl) == (3, 120, 1)
    assert (loaded.shared.namespace, loaded.backend.push, loaded.cluster.context) == (("c",), False, None)


def test_commas_split_only_where_they_cannot_belong_to_a_value(monkeypatch):
    monkeypatch.setenv("DNSSOURCE_DOMAIN_FILTER", "A.org., b.org\nc.org")
    monkeypatch.setenv("DNSSOURCE_LABEL_FILTER", "tier in (a,b),!x")
    loaded = settings("--secondary=[::1]:53", "--secondary", "a:1,b:2", "--manifests=a,b.yaml")
    assert (loaded.shared.domain_filter, loaded.cluster.manifests) == (("a.org", "b.org", "c.org"), ("a,b.yaml",))
    assert str(loaded.shared.label_filter) == "tier in (a,b),!x"
    assert loaded.backend.secondary == (HostPort("::1", 53), HostPort("a", 1), HostPort("b", 2))


@pytest.mark.parametrize(("flag", "value"), [("--push", True), ("--no-push", False), ("--push=false", False)])
def test_a_switch_may_have_a_value(flag, value):
    assert settings(flag).backend.push is value


def test_variables_that_kubernetes_injects_do_no_harm(monkeypatch):
    plain = settings()
    for name in ("PORT", "SERVICE_HOST", "SERVICE_PORT_DNS", "PORT_53_UDP_ADDR", "METRICS_PORT", "MAX_TARGET"):
        monkeypatch.setenv(f"DNSSOURCE_{name}", "tcp://10.96.0.1:53")
    assert settings() == plain
    assert list(unknown_variables()) == ["DNSSOURCE_MAX_TARGET is not a setting; did you mean DNSSOURCE_MAX_TARGETS?"]


def test_all_wrong_settings_are_reported_together_with_their_places(tmp_path):
    config = tmp_path / "settings.yaml"
    config.write_text("domain-filters: example.org\nrejoin-delay: soon\nmax-targets: [1]\n")
    flags = "--min-target=2", "--tsig-secret", "SECRET", "--backend-url=ftp://u:SECRET@h", "--fqdn-template={{.Spec}}"
    lines = refusal("serve", f"--config={config}", *flags, env={"DNSSOURCE_SOURCE": "ingress"})
    assert [line.split(": ")[0] for line in lines[2:]] == [
        str(config),
        "DNSSOURCE_SOURCE",
        "--fqdn-template",
        str(config),
        str(config),
        "--backend-url",
    ]
    assert lines[0] == "unknown flag --min-target; did you mean --min-targets?"
    assert lines[2].endswith("unknown key 'domain-filters'; did you mean domain-filter?")
    assert "SECRET" not in str(lines)


def test_every_flag_of_the_real_external_dns_is_taken_or_explained():
    usage = subprocess.run([tool("external-dns"), "--help"], capture_output=True, text=True)
    flags = set(re.findall(r"^ +--(?:\[no-\])?([a-z0-9-]+)", usage.stdout + usage.stderr, re.MULTILINE))
    assert len(flags) > 150
    errors = parse_arguments(["serve", *(f"--{flag}=x" for flag in flags - {"help", "version"})]).errors
    assert len(errors) > 100
    assert [error for error in errors if "belongs to external-dns" not in error] == []


@pytest.mark.parametrize(
    ("command", "flag", "expected"),
    [
        ("serve", "--interval=5s", "keep it on external-dns"),
        ("serve", "--no-aws-prefer-cname", "give it to the provider"),
        ("serve", "--metrics-address=:1", "use --metrics-listen"),
        ("records", "--default-targets=192.0.2.1", "--source=none"),
        ("serve", "--rfc2136-sever=a:1", "did you mean --rfc2136-server?"),
        ("status", "--domain-filter=example.org", "belongs to another command"),
    ],
)
def test_a_flag_that_we_lack_says_what_to_do(command, flag, expected):
    (error,) = parse_arguments([command, flag]).errors
    assert expected in error


def test_keys_variables_and_sources_of_external_dns_say_so_too(config, monkeypatch):
    config.write_text("txt_cache_interval: 1m\nsource: [service, ingress]\n")
    monkeypatch.setenv("DNSSOURCE_AWS_ZONE_TYPE", "public")
    errors = []
    load_settings({}, None, errors)
    assert "'txt_cache_interval' belongs to external-dns" in errors[0]
    assert "'ingress' is a source that only external-dns has" in errors[1]
    assert "DNSSOURCE_AWS_ZONE_TYPE belongs to external-dns" in next(unknown_variables())


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["recods"], "did you mean records?"),
        (["--manifests=x", "records"], "flags go after the command"),
        (["records", "--manifests=absent.yaml"], "absent.yaml"),
        (["records", "--config=absent.yaml"], "absent.yaml"),
        (["records", "--manifests", "a", "b"], "a list repeats its flag"),
        (["records", "--manifests=a", "--context=b"], "cannot be combined"),
        (["explain"], "needs a NAME"),
        (["wait-drained", "n1", "--timeout=soon"], "--timeout"),
        (["serve", "--backend=webhook", "--backend-url=http://127.0.0.1:1"], "repeat any --namespace, --label-filter"),
        (["serve", "--backend=rfc2136", "--source=node", "--rfc2136-server=127.0.0.1:1"], "needs --domain-filter"),
        (["serve", "--backend-url=http://127.0.0.1:1"], "needs --backend=webhook"),
    ],
)
def test_wrong_usage_is_one_line(args, expected):
    (line,) = refusal(*args)
    assert expected in line


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "is empty"), ("- a", "one YAML mapping"), ("a: [", "line 2"), ("#" * 2**20 + "#", "limit of 1 MiB")],
    ids=range(4),
)
def test_a_file_that_is_not_settings_is_refused(config, text, cause):
    config.write_text(text)
    with pytest.raises(UsageError, match=cause):
        settings()


@pytest.mark.parametrize("args", [["--version"], ["--help"], ["explain", "--help"]])
def test_help_and_version_import_nothing_slow(args):
    command = [sys.executable, "-X", "importtime", "-m", "dnssource", *args]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"kubernetes_asyncio", "aiohttp", "pydantic", "dns", "yaml", "rich", "asyncio", "re2"}
    assert (__version__ if args == ["--version"] else "usage: dnssource") in result.stdout


def test_help_groups_the_flags():
    text = run("serve", "--help").stdout + run("status", "--help").stdout
    assert [line[:-1] for line in text.splitlines() if line[:-1] in TITLES.values()] == [*TITLES.values(), "Cluster"]
