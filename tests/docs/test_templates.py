"""What docs/annotations.md says of templates agrees with the product."""

import re
from pathlib import Path

from dnssource.template.fields import EXAMPLES, GoStruct
from dnssource.template.functions import FUNCTIONS
from tests.derive.world import World
from tests.lab.objects import load_balancer

PAGE = (Path(__file__).parents[2] / "docs" / "annotations.md").read_text().partition("\n## Templates\n")[2]


def fields(value):
    if isinstance(value, GoStruct):
        yield from value.fields
        value = list(value.fields.values())
    for item in value if isinstance(value, list) else ():
        yield from fields(item)


def test_the_examples_give_the_names_shown():
    ports = [{"name": "http", "port": 80}, {"name": "dns", "port": 53}]
    web = load_balancer("web", namespace="shop", labels={"env": "prod"}, ports=ports)
    examples = re.findall(r"^\| `(\{\{.*)` \| (.*) \|$", PAGE, re.MULTILINE)
    assert examples
    for template, names in examples:
        assert World(web, flags=[f"--fqdn-template={template}"]).names() == names.split(", ")


def test_the_functions_are_those_listed():
    rows = re.findall(r"^\| (?:Go's|external-dns's) \| (.*) \|$", PAGE, re.MULTILINE)
    assert " ".join(rows).replace("`", "").split() == list(FUNCTIONS)


def test_the_fields_are_those_listed():
    known = {name.removeprefix("Get") for name in fields(list(EXAMPLES)) if name[0].isupper()}
    assert set(re.findall(r"`\.(?:Get)?(\w+)`", PAGE)) == known
