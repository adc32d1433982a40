"""Each flag that our chart takes reaches the containers that it concerns, or fails the install."""

import json
import re

import pytest
import yaml

from dnssource.outputs.push.providers import PROVIDERS
from dnssource.settings.table import OPTIONS
from tests.deploy import shipped
from tests.deploy.shipped import AWS, CHART, block, containers, external_dns_help, render, rendered, shell

KINDS = ("values", "lists", "switches")
GROUPS = yaml.safe_load((CHART / "flags.yaml").read_text())["groups"]
TABLE = {name: group | {"kind": kind} for group in GROUPS for kind in KINDS for name in group.get(kind, ())}
ALL = {"provider", "dnssource", "external-dns"}
BOTH = {"dnssource", "external-dns"}
NO_PROVIDER = {"provider": {}}
THIRD_PARTY = {"provider": {"image": "theirs:1"}}
RFC2136 = NO_PROVIDER | {"backend": "rfc2136", "rfc2136": {"server": "x:53"}, "domainFilters": ["example.org"]}
REFERENCE = {"secretKeyRef": {"name": "settings", "key": "any"}}


def pod(values):
    return containers(rendered(AWS | values)["Deployment", "dnssource"])


def holders(found, argument):
    return {name for name, container in found.items() if argument in container["args"]}


def given(container, flag):
    return [arg.partition("=")[2] for arg in container["args"] if arg.startswith(f"--{flag}=")]


def variables(container):
    return {each["name"]: each.get("value", each.get("valueFrom")) for each in container.get("env", ())}


def with_env(**env):
    listed = [{"name": name, "value" if isinstance(value, str) else "valueFrom": value} for name, value in env.items()]
    return {"externalDns": {"env": listed}}


def test_the_table_has_each_flag_of_external_dns_once_and_knows_its_kind():
    found = re.findall(r"^ {2,6}--(\[no-\])?([-\w]+)(=\S* \.\.\.)?", external_dns_help(), re.MULTILINE)
    theirs = {name: "switches" if switch else "lists" if many else "values" for switch, name, many in found}
    assert {name: TABLE.get(name, {}).get("kind") for name in theirs} == theirs
    routed = {name for name, flag in TABLE.items() if set(flag.get("to", ())) - {"dnssource"} and "since" not in flag}
    assert routed <= theirs.keys()
    assert len(TABLE) == sum(len(group.get(kind, ())) for group in GROUPS for kind in KINDS)


def test_dnssource_gets_exactly_the_flags_that_it_has():
    ours = {option.key: option for option in OPTIONS.values()}
    routed = {name for name, flag in TABLE.items() if "dnssource" in flag.get("to", ())}
    from_the_chart = {name for name, flag in TABLE.items() if not flag.get("to")}
    assert routed == ours.keys() - from_the_chart
    for name in routed - {"namespace"}:  # of which external-dns takes only one
        assert TABLE[name]["kind"] == ("lists" if ours[name].many else "values" if ours[name].metavar else "switches")


FLAGS = {
    "provider": "aws",
    "source": ["node", "crd"],
    "policy": "sync",
    "domain-filter": ["example.org", "example.net"],
    "txt-owner-id": "mine",
    "txt-prefix": "%{record_type}-own.",
    "txt-wildcard-replacement": "any",
    "txt-encrypt-aes-key": "key",
    "label-filter": "tier in (a,b)",
    "fqdn-template": "{{.Name}}.example.org",
    "exclude-unschedulable": "false",
    "events": "true",
    "aws-zone-type": "private",
    "aws-prefer-cname": True,
    "aws-batch-change-size-bytes": 1000000,
    "provider-cache-time": "1m",
    "max-targets": 0,
}
PAIRS = [(name, each) for name, value in FLAGS.items() for each in (value if isinstance(value, list) else [value])]
PLACES = {
    "sharedFlags": {"sharedFlags": FLAGS},
    "flags": {"flags": FLAGS},
    "externalDns.flags": {"externalDns": {"flags": FLAGS}},
    "provider.flags": {"provider": {"flags": FLAGS}},
    "extraArgs as a map": {"sources": FLAGS["source"], "extraArgs": FLAGS | {"aws-prefer-cname": None}},
    "extraArgs as a list": {"sources": FLAGS["source"], "extraArgs": [f"--{name}={value}" for name, value in PAIRS]},
    "everywhere": {"sharedFlags": FLAGS, "flags": FLAGS, "sources": ["node", "crd"], "provider": {"name": "aws"}},
}


@pytest.mark.parametrize("place", PLACES)
def test_a_flag_reaches_the_same_containers_from_every_place(place):
    found = pod(NO_PROVIDER | PLACES[place])
    expected = {
        "--provider=aws": {"provider"},
        "--source=node": {"dnssource"},
        "--source=crd": {"external-dns"},
        "--source=service": set(),
        "--policy=sync": ALL,
        "--domain-filter=example.org": ALL,
        "--domain-filter=example.net": ALL,
        "--txt-owner-id=mine": ALL,
        "--txt-owner-id=default": set(),
        "--txt-prefix=%{record_type}-own.": BOTH,
        "--txt-wildcard-replacement=any": BOTH,
        "--txt-encrypt-aes-key=key": {"external-dns"},
        "--label-filter=tier in (a,b)": BOTH,
        "--fqdn-template={{.Name}}.example.org": BOTH,
        "--no-exclude-unschedulable": BOTH,
        "--events": {"external-dns"},
        "--aws-zone-type=private": {"provider"},
        "--aws-prefer-cname": {"provider"},
        "--aws-batch-change-size-bytes=1000000": {"provider"},
        "--provider-cache-time=1m": {"external-dns"},
        "--max-targets=0": {"dnssource"},
    }
    assert list(found) == ["provider", "dnssource", "external-dns"]  # the order in which they start
    assert {argument: holders(found, argument) for argument in expected} == expected
    assert "annotation-prefix" not in str(found)


def test_extra_args_take_every_spelling():
    pairs = ["--zone-id-filter", "a", "--zone-id-filter b", "--zone-id-filter=c", "--aws-batch-change-size", 2000000]
    switches = ["--publish-host-ip", "--no-events", "--cloudflare-proxied=false", "--oci-zone-scope="]
    templates = ['--fqdn-template={{ "{{.Name}}" }}.a', "--txt-owner-id={{ .Release.Name }}"]
    found = pod({"extraArgs": pairs + switches + templates})
    assert given(found["provider"], "zone-id-filter") == ["a", "b", "c"]
    assert {"--aws-batch-change-size=2000000", "--no-cloudflare-proxied", "--oci-zone-scope="} <= set(
        found["provider"]["args"]
    )
    assert {"--publish-host-ip", "--no-events", "--fqdn-template={{.Name}}.a", "--txt-owner-id=dnssource"} <= set(
        found["external-dns"]["args"]
    )


def test_each_container_can_have_its_own_log_level():
    found = pod({"extraArgs": ["--log-level=warning"], "flags": {"log-level": "debug", "log-format": "json"}})
    assert holders(found, "--log-level=warning") == {"provider", "external-dns"}
    assert holders(found, "--log-level=debug") == holders(found, "--log-format=json") == {"dnssource"}


@pytest.mark.parametrize(
    ("values", "derived"),
    [
        ({"extraArgs": ["--default-targets=192.0.2.9", "--force-default-targets"]}, ["none"]),
        ({"extraArgs": ["--managed-record-types=A", "--managed-record-types=PTR"]}, ["none"]),
        ({"extraArgs": ["--managed-record-types=A", "--no-prefer-alias", "--default-targets="]}, ["service", "node"]),
        ({"flags": {"compatibility": "mate"}}, ["node"]),
        (with_env(EXTERNAL_DNS_NAT64_NETWORKS=REFERENCE), ["none"]),
        ({"externalDns": {"image": "later:v0.30.0", "flags": {"new-filter": "a"}}}, ["none"]),
    ],
)
def test_external_dns_goes_on_deriving_what_dnssource_would_derive_differently(values, derived):
    found = pod(values | {"sources": ["service", "node", "ingress"]})
    assert given(found["dnssource"], "source") == derived
    assert given(found["external-dns"], "source") == [s for s in ("service", "node", "ingress") if s not in derived]


def test_a_registry_gets_what_it_needs_from_the_provider():
    found = pod({"extraArgs": ["--registry=dynamodb", "--aws-assume-role=writer"]})
    assert holders(found, "--aws-assume-role=writer") == {"provider", "external-dns"}
    assert holders(pod({"provider": {"name": "aws-sd"}}), "--registry=aws-sd") == BOTH


def test_another_makers_provider_gets_its_own_flags_and_variables_as_they_are():
    env = [{"name": "EXTERNAL_DNS_ANYTHING", "value": "x"}]
    theirs = {"image": "theirs:1", "flags": {"server": "a", "verbose": "true"}, "container": {"env": env}}
    found = pod({"provider": theirs, "extraArgs": ["--provider=webhook", "--domain-filter=example.org"]})
    assert found["provider"]["args"] == ["--server=a", "--verbose=true"]
    assert found["provider"]["env"] == env
    assert holders(found, "--domain-filter=example.org") == BOTH


def test_the_chart_knows_the_providers_that_dnssource_knows():
    assert yaml.safe_load((CHART / "flags.yaml").read_text())["providers"] == sorted(PROVIDERS)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({}, ["aws"]),
        (NO_PROVIDER | {"extraArgs": ["--provider=gandi"]}, ["gandi"]),
        ({"flags": {"backend-provider": "other"}}, ["other"]),
        ({"provider": {"image": "registry.invalid:5000/a/external-dns-hetzner-webhook:v1@sha256:00"}}, ["hetzner"]),
        ({"provider": {"image": "azure_private_dns"}, "extraArgs": ["--provider=webhook"]}, ["azure-private-dns"]),
        ({"provider": {"image": "unifi-webhook"}, "flags": {"backend-provider": "pdns"}}, ["pdns"]),
        ({"provider": {"image": "ecr.aws.invalid/google/unified-laws:ovh"}}, []),
        (RFC2136, []),
    ],
)
def test_dnssource_is_told_its_provider(values, named):
    assert given(pod(values)["dnssource"], "backend-provider") == named


def test_cloudflare_is_listed_in_the_largest_pages_unless_told_otherwise():
    flag, cloudflare = "cloudflare-dns-records-per-page", {"provider": {"name": "cloudflare"}}
    assert given(pod(cloudflare)["provider"], flag) == ["5000"]
    assert given(pod(cloudflare | {"extraArgs": [f"--{flag}=50"]})["provider"], flag) == ["50"]
    assert given(pod(cloudflare | with_env(EXTERNAL_DNS_CLOUDFLARE_DNS_RECORDS_PER_PAGE="50"))["provider"], flag) == []
    assert pod({"provider": {"name": "cloudflare", "container": {"args": ["-x"]}}})["provider"]["args"] == ["-x"]
    assert given(pod({})["provider"], flag) == []


def test_variables_are_flags_too_and_stay_off_the_command_line():
    values = with_env(EXTERNAL_DNS_TXT_OWNER_ID=REFERENCE, EXTERNAL_DNS_PDNS_API_KEY="key", EXTERNAL_DNS_POLICY="sync")
    providers = with_env(EXTERNAL_DNS_TARGET_NET_FILTER="::/0\n10.0.0.0/8", TOKEN="t")["externalDns"]
    found = pod(values | {"provider": {"name": "pdns", "container": providers}})
    owner = {"EXTERNAL_DNS_TXT_OWNER_ID": REFERENCE}
    assert variables(found["provider"]) == owner | {"EXTERNAL_DNS_PDNS_API_KEY": "key", "TOKEN": "t"}
    assert variables(found["external-dns"]) == owner | {"EXTERNAL_DNS_TARGET_NET_FILTER": "::/0\n10.0.0.0/8"}
    assert variables(found["dnssource"]) == {
        "DNSSOURCE_URL": "http://127.0.0.1:8889",
        "DNSSOURCE_TXT_OWNER_ID": REFERENCE,
        "DNSSOURCE_TARGET_NET_FILTER": "::/0\n10.0.0.0/8",
    }
    assert holders(found, "--policy=sync") == ALL
    assert not re.search("--txt-owner-id|--pdns-api-key", str(found))  # an argument would override the variable


def test_a_flag_brings_the_variables_that_it_names():
    values = with_env(SITE=REFERENCE, OTHER="x", OWNER="$(SITE)-a", EXTERNAL_DNS_KEY=REFERENCE)
    flags = ["--txt-owner-id=$(OWNER)", "--pdns-api-key=$(EXTERNAL_DNS_KEY)", "--txt-prefix=$$(OTHER)"]
    found = pod(values | {"extraArgs": flags})
    assert list(variables(found["dnssource"])) == ["DNSSOURCE_URL", "SITE", "OWNER"]
    assert list(variables(found["provider"])) == ["SITE", "OWNER", "EXTERNAL_DNS_KEY"]
    assert found["external-dns"]["env"] == values["externalDns"]["env"]

    env_from = [{"secretRef": {"name": "settings"}}]
    found = pod({"externalDns": {"envFrom": env_from}, "extraArgs": ["--pdns-api-key=$(KEY)"]})
    assert {name for name in found if found[name].get("envFrom") == env_from} == {"provider", "external-dns"}


def test_an_install_finds_the_flags_behind_env_from(kube, tmp_path):
    data = {"EXTERNAL_DNS_LABEL_FILTER": "public", "EXTERNAL_DNS_TXT_OWNER_ID": "overridden", "OTHER": "x"}
    kube.namespace("dnssource")
    kube.kubectl("create", "configmap", "old", "-n", "dnssource", *(f"--from-literal={k}={v}" for k, v in data.items()))
    mounts, volumes = [{"name": "ca", "mountPath": "/ca"}], [{"name": "ca", "emptyDir": {}}]
    theirs = {"envFrom": [{"configMapRef": {"name": "old"}}], "volumeMounts": mounts}
    values = AWS | {"externalDns": theirs, "txtOwnerId": "mine", "extraVolumes": volumes}
    (tmp_path / "values.json").write_text(json.dumps(values))
    shell(kube, f"helm install dnssource config/chart -n dnssource -f {tmp_path}/values.json")

    found = containers(shipped.deployment(kube))
    assert variables(found["dnssource"]) == {
        "DNSSOURCE_URL": "http://127.0.0.1:8889",
        "DNSSOURCE_LABEL_FILTER": {"configMapKeyRef": {"name": "old", "key": "EXTERNAL_DNS_LABEL_FILTER"}},
    }
    assert holders(found, "--txt-owner-id=mine") == ALL
    assert found["external-dns"].items() >= theirs.items()


def test_the_manuals_example_is_routed():
    found = pod(NO_PROVIDER | yaml.safe_load(block("chart.md", "extraArgs:")))
    assert holders(found, "--cloudflare-proxied") == {"provider"}
    assert "DNSSOURCE_TXT_OWNER_ID" in variables(found["dnssource"])


def test_dry_run_is_only_ever_the_rehearsals():
    assert holders(pod({"rehearsal": True, "extraArgs": ["--dry-run"]}), "--dry-run") == {"dnssource"}
    assert holders(pod({"rehearsal": True, "flags": {"dry-run": False}}), "--dry-run") == {"dnssource"}
    assert holders(pod({"flags": {"dry-run": "false"}}), "--dry-run") == set()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"extraArgs": ["--aws-zone-typ=private"]}, "extraArgs.aws-zone-typ is not a flag"),
        ({"extraArgs": ["--events", "true"]}, "extraArgs[1] is neither a flag nor"),
        ({"extraArgs": ["--label-filter", "--events"]}, "extraArgs.label-filter is no switch"),
        ({"sources": ["services"]}, "services is not a source"),
        ({"extraArgs": ["--source=crd"]}, "list all that you want in `sources`"),
        ({"extraArgs": ["--once"]}, "would end the container"),
        ({"extraArgs": ["--kubeconfig=/other"]}, "read the cluster that the pod runs in"),
        ({"extraArgs": ["--enable-legacy-annotation-prefix"]}, "needs external-dns v0.23"),
        ({"flags": {"events": "often"}}, "flags.events must be true or false"),
        ({"flags": {"lease": "a/b"}}, "flags.lease is set by the chart"),
        ({"sharedFlags": {"namespace": ["a", "b"]}}, "sharedFlags.namespace takes one value"),
        ({"txtOwnerId": "default", "flags": {"txt-owner-id": "x"}}, "flags.txt-owner-id disagrees with txtOwnerId"),
        ({"sources": ["service", "ingress"], "extraArgs": ["--source=crd"]}, "disagrees with sources"),
        ({"extraArgs": ["--provider=google"]}, "disagrees with provider.name"),
        ({"flags": {"events": True}, "extraArgs": ["--no-events"]}, "disagrees with flags.events"),
        ({"txtOwnerId": "a"} | with_env(EXTERNAL_DNS_TXT_OWNER_ID=REFERENCE), "disagrees with txtOwnerId"),
        ({"txtPrefix": "a", "extraArgs": ["--txt-suffix=b"]}, "txtPrefix and txtSuffix"),
        ({"extraArgs": ["--policy=create-only"]}, "forbids the updates"),
        ({"extraArgs": ["--dry-run"]}, "dry-run needs rehearsal"),
        (with_env(EXTERNAL_DNS_DRY_RUN="1"), "dry-run needs rehearsal"),
        (with_env(EXTERNAL_DNS_DRY_RUN=REFERENCE), "give its value"),
        (with_env(EXTERNAL_DNS_LABEL_FILTR="a"), "externalDns.env.EXTERNAL_DNS_LABEL_FILTR is not a flag"),
        ({"extraArgs": ["--txt-owner-id=$(OWNER)"]}, "names $(OWNER), which is not in"),
        (
            with_env(A="1")
            | {"txtOwnerId": "$(A)", "provider": {"name": "aws", "container": {"env": [{"name": "A", "value": "2"}]}}},
            "two different values",
        ),
        ({"rehearsal": True, "extraArgs": ["--registry=dynamodb"]}, "dynamodb has no rehearsal"),
        ({"rehearsal": True, "extraArgs": ["--registry=crd"]}, "crd has no rehearsal"),
        (THIRD_PARTY | {"extraArgs": ["--cloudflare-proxied"]}, "is for a built-in provider"),
        (RFC2136 | {"externalDns": {"flags": {"zone-id-filter": "a"}}}, "is for a built-in provider"),
        (RFC2136 | {"flags": {"backend-provider": "aws"}}, "backend-provider needs backend: webhook"),
        ({"provider": {"name": "aws", "container": {"args": ["-x"]}}, "flags": {"aws-zone-type": "x"}}, "be lost"),
        ({"provider": {"image": "x", "container": {"args": ["-x"]}, "flags": {"a": "b"}}}, "be lost"),
    ],
)
def test_a_flag_that_cannot_be_routed_fails_with_the_cause(values, cause):
    done = render(AWS | values)
    assert done.returncode
    assert cause in done.stderr
