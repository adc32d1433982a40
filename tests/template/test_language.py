"""What a template gives, what is refused at start, and what bounds it."""

import re

import pytest

from dnssource.template import Template
from tests.derive.world import World, decoded
from tests.lab.objects import load_balancer, node, node_port
from tests.template.fuzz import fuzz

WEB = decoded(
    node_port(
        "web",
        namespace="shop",
        port=30080,
        clusterIP="10.96.0.1",
        labels={"tier": "edge", "a.io/b": "x", "records": '[{"dns": "a"}, {"dns": "b"}]'},
        annotations={"deep": "[" * 100_000, "long": "x" * 60_000},
    )
)


@pytest.mark.parametrize(
    ("text", "rendered"),
    [
        ('a {{- .Name -}} b{{index .Labels "absent"}}{{/* }} */}}', "awebb"),
        ("{{.Labels.absent}}", "<no value>"),
        ('{{range $entry := (index .Labels "records" | fromJson)}}{{index $entry "dns"}},{{end}}', "a,b,"),
        ("{{with fromJson .Annotations.deep}}deep{{else}}nil{{end}}", "nil"),
        ("{{if .Labels.tier}}\n{{.Name}}.a\n{{.Name}}.b{{end}}", ",web.a,web.b"),
        ('{{or .Name (len 1)}}{{and "" (len 1)}}', "web"),
        ('{{printf "%d" .Name}},{{.Name}}', "%!d(web),web"),
        ("{{.Spec.type}} {{.Spec.clusterIP}} {{range .Spec.ports}}{{.nodePort}}{{end}}", "NodePort 10.96.0.1 30080"),
        ('{{.Metadata.uid}}{{.Object.metadata.name}} {{index .Spec "ports" 0 "port"}}', "web 80"),
        ('{{$p := ""}}{{range .Spec.Ports}}{{$p = .}}{{end}}{{$p.Name}}', "http"),
    ],
)
def test_a_template_renders(text, rendered):
    assert Template.parse(text).render(WEB) == rendered


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{{.Name | lower}}", "the function 'lower' is not supported"),
        ("{{name}}.uat.example.com", "the function 'name'"),
        ("{{if false}}{{urlquery .Name}}{{end}}", "the function 'urlquery'"),
        ("{{.Calibre}}", "the field '.Calibre' is not supported"),
        ("{{.Spec.SessionAffinity}}", "'.SessionAffinity' is not supported; there are .Type, .Selector"),
        ("{{with .Status}}{{.Conditions}}{{end}}", "'.Conditions'"),
        ("{{range .Spec.Ports}}{{.TargetPort}}{{end}}", "'.TargetPort'"),
        ("{{range $i, $p := .Spec.Ports}}{{$p.AppProtocol}}{{end}}", "'.AppProtocol'"),
        ("{{range .Labels}}{{.Name}}{{end}}", "'.Name' is not supported; the value before it has no fields"),
        ("{{(index .Status.LoadBalancer.Ingress 0).IPMode}}", "'.IPMode'"),
        ("{{$s := or .Spec .Status}}{{$s.Phase}}", "'.Phase'"),
        ('{{index .Spec "podCIDR"}}', "'.podCIDR'"),
        ("{{.Spec}}", "a whole object cannot be printed"),
        ("{{range .Spec}}{{end}}", "range cannot take a whole object"),
        ('{{define "a"}}b{{end}}', "define is not supported"),
        ('{{printf "%q" .Name}}', "'%q' is not supported"),
        ('{{isSource "servics"}}', "'servics' is not one of external-dns's sources"),
        ('{{.Name | trimSuffix "a" "b"}}', "trimSuffix cannot take 3 arguments"),
        ("{{if true}}{{$x := 1}}{{end}}{{$x}}", "'$x' is not declared"),
        ("{{.Labels.app-name}}", 'index .Labels "KEY"'),
        ("{{.Name .Namespace}}", "no function"),
        ("{{break}}", "outside a range"),
        ("{{range .Labels}}", "range has no {{end}}"),
        ("{{end}}", "belongs to no if"),
        ("{{.Name", "a {{ has no }}"),
        ("{.Name}}", "a brace stands outside"),
        ("{{" + "(" * 5000 + "}}", "nested more than 100 deep"),
        ("{{.Name" + "|trim" * 3000 + "}}", "nested more than 100 deep"),
        ("{{if 1}}" + "{{else if 1}}" * 1000, "nested more than 100 deep"),
        ("{{" + "(" * 20 + ".Name" + ("|trim" * 45 + ")") * 20 + "}}", "nested more than 100 deep"),
        ("{{" + "(print " * 20 + ".Name" + ("|trim" * 45 + ")") * 20 + "}}", "nested more than 100 deep"),
        ("{{if " + "(" * 20 + '"{}"' + ("|fromJson" * 45 + ").a") * 20 + "}}{{end}}", "nested more than 100 deep"),
        ("{{with 1}}" * 50 + "{{((1" + ("|not" * 30 + ")") * 2 + "}}" + "{{end}}" * 50, "nested more than 100 deep"),
        ("{{if 1}}" * 1000, "nested more than 100 deep"),
        ("a" * 16385, "longer than 16,384"),
    ],
    ids=lambda value: value[:40],
)
def test_what_is_not_supported_is_refused_by_name(text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        Template.parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "{{" + "(print " * 99 + ".Name" + ")" * 99 + "}}",
        "{{range 1}}" * 99 + "{{$.Name}}" + "{{end}}" * 99,
        "{{" + "(" * 20 + ".Name" + ("|trim" * 5 + ")") * 20 + "}}",
        "{{" + "(or " * 97 + "(fromJson `{}`)" + ").a" * 97 + ' | and "" | print .Name}}',
    ],
    ids=len,
)
def test_the_deepest_template_runs(text):
    assert Template.parse(text).render(WEB) == "web"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{{range 999999999}}{{range 999999999}}{{end}}{{end}}", "more than 20,000 steps"),
        ('{{$x := "a"}}{{range 99}}{{$x = print $x $x}}{{end}}', "more than 20,000 steps"),
        ('{{range 99}}{{$x := contains $.Annotations.long "y"}}{{end}}', "more than 20,000 steps"),
        ('{{replace "x" .Annotations.long .Annotations.long}}', "more than 65,536 characters"),
        ("{{range 2}}{{$.Annotations.long}}{{end}}", "more than 65,536 characters"),
        ("{{.Status.Addresses}}", "a service has no field '.Addresses'"),
        ("{{toLower .Labels.absent}}", "toLower needs a string, and got a missing value"),
        ("{{index .Spec.ExternalIPs 0}}", "the position 0 is out of range"),
        ("{{eq .Name 1}}", "a string cannot be compared with an integer"),
    ],
)
def test_a_run_that_fails_or_goes_too_far_says_why(text, cause):
    template = Template.parse(text)
    with pytest.raises(ValueError, match=cause):
        template.render(WEB)


def test_a_failure_costs_only_that_template_on_that_object():
    flags = ["--fqdn-template={{toLower .Labels.host}}.example.org", "--fqdn-template={{.Name}}.example.net"]
    world = World(load_balancer("a", labels={"host": "Shop"}), load_balancer("b"), flags=flags)
    assert world.names() == ["a.example.net", "b.example.net", "shop.example.org"]
    assert [resource for resource, _ in world.problems()] == ["service/default/b"]


def test_a_template_may_span_lines():
    text = "{{range .Spec.Ports}}\n  {{.Name}}.example.org\n{{end}}\n{{.Name}}.example.org\n"
    world = World(load_balancer("web"), flags=[f"--fqdn-template={text}"])
    assert world.names() == ["http.example.org", "web.example.org"]


def test_a_name_follows_the_field_that_it_is_made_of():
    flags = ["--source=node", "--fqdn-template={{range .Spec.Taints}}{{.Value}}.example.org{{end}}"]
    world = World(node("n1", taints=["pool=a"]), flags=flags)
    world.put(node("n1", taints=["pool=b"]))
    assert world.names() == ["b.example.org"]


def test_any_template_gives_bounded_text_or_one_short_line():
    outcomes = fuzz(4000, seed=1)
    assert min(outcomes[outcome] for outcome in ("refused", "failed", "rendered")) > 200
