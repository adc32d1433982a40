import subprocess
import sys

import pytest

from dnssource.formats.documents import MAX_DEPTH, load_documents
from dnssource.model.errors import Failure


def load(text):
    return load_documents(text.encode() if isinstance(text, str) else text, "f.yaml")


@pytest.mark.parametrize("text", ["30", "True", "no", "010", "1.10", "1:30", "2024-01-01T00:00:00Z", "None", "=", "<<"])
def test_a_scalar_stays_the_text_that_was_typed(text):
    assert load(f"key: {text}") == [{"key": text}]


def test_only_an_unquoted_null_is_null():
    assert load("[null, ~, 'null', '', !!str null, {a: , null: b}]") == [
        [None, None, "null", "", "null", {"a": None, "null": "b"}]
    ]


def test_a_tag_builds_nothing():
    assert load("!!python/object/apply:builtins.len [a]") == [["a"]]


def test_empty_documents_are_left_out():
    assert load("---\n# nothing\n---\na: b\n---\n---\nc: d\n...\n") == [{"a": "b"}, {"c": "d"}]
    assert load("") == []


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: *b"
    (document,) = load(text)
    assert document["c"] == {"x": "3", "y": "1", "z": "2"}
    assert document["d"] == {"y": "2", "z": "2"}


def test_a_quoted_merge_key_is_an_ordinary_key():
    assert load('{"<<": a, <<: {b: c}}') == [{"<<": "a", "b": "c"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ['{\r\n\t"a": 1.0, "b": "é"}', "a: 1.0\r\nb: é\r\n", '{"a": 1.0, b: é}  # flow'])
def test_the_way_a_file_was_saved_makes_no_difference(text, encoding):
    assert load(text.encode(encoding)) == [{"a": "1.0", "b": "é"}]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ['{"kind": "é"}', '{"kind": "é"}\r\n', "---\nkind: é\n", "kind: é\r\n---\r\n"])
def test_joined_files_may_each_have_a_byte_order_mark(text, encoding):
    assert load(text.encode(encoding) * 2) == [{"kind": "é"}, {"kind": "é"}]


@pytest.mark.parametrize("appended", ["utf-16", "utf-16-le"])
@pytest.mark.parametrize("text", ["apiVersion: v1\n---\n", '{"apiVersion": "v1"}\n'])
def test_utf_16_appended_to_utf_8_as_by_powershell_is_refused_for_that(text, appended):
    with pytest.raises(Failure, match="save all of it as UTF-8, or all of it as UTF-16"):
        load(text.encode() + text.encode(appended))


def test_json_values_may_follow_each_other():
    assert load('{"a": 1}\n{"b": "\\ud83d\\ude00"}\n') == [{"a": "1"}, {"b": "😀"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: A\nname: a\nkind: B\n", "line 3: the key 'kind' appears twice; is a '---' missing?"),
        ('{"a": 1,\n"a": 2}', "line 2: the key 'a' appears twice"),
        ('{"a": [\n1,\n2', "line 4: did not find expected ',' or ']' (while parsing a flow sequence from line 1)"),
        ("a: {{ .Name }}", "line 1: a key must be text; a value that starts with '{{' needs quotes"),
        ("a: &a [*a]", "line 1: no finished anchor is named 'a'"),
        ("<<: text", "line 1: '<<' takes a mapping"),
        ("```yaml\na: b\n```", "has a Markdown fence"),
        ('// nodes\n{\n  "a": "b"\n}', "has a // comment"),
        ('{\n\t// nodes\n\t"a": "b"\n}', "has a // comment"),
        ('{"a": 1}\n==== START logs for container c of pod a/b ====\n', "line 2: "),
        ("a:\n\tb: c", "line 2: found character that cannot start any token; this line or one just before has a tab"),
        ("a:\xa0b\nc: d", "one just before has a no-break space"),
        ("a:\n\xa0\xa0b: c", r"line 2: '\xa0\xa0b' is not a key"),
        ("a: b\nc: Zürich".encode("latin-1"), "line 2: not UTF-8 text"),
    ],
)
def test_a_refusal_is_one_line_with_the_place_and_the_cause(text, message):
    with pytest.raises(Failure, match=r"^f\.yaml, line .*\Z") as refusal:
        load(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize(("opening", "closing"), [("[a, ", "]"), ('{"a": ', "}"), (r'{"]\"}\\": "[[", "": ', "}")])
def test_nesting_is_accepted_up_to_the_limit(opening, closing):
    assert load(opening * MAX_DEPTH + "1" + closing * MAX_DEPTH)
    with pytest.raises(Failure, match="nested deeper"):
        load(opening * (MAX_DEPTH + 1) + "1" + closing * (MAX_DEPTH + 1))


def test_thousands_of_nodes_may_share_a_template():
    template = ", ".join(f"key{number}: {'v' * 40}" for number in range(50))
    (nodes,) = load(f"- &t {{{template}}}\n" + "- {<<: *t, name: n}\n" * 5000)
    assert len(nodes[5000]) == 51


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("'[' * 10**7", " nest"),  # some builds of libyaml have a limit of their own, in other words
        ("'- ' * 10**7", "nested deeper"),
        ("'{\"a\":' * 10**6", "nested deeper"),
        ("'- &a0 []\\n' + ''.join(f'- &a{n + 1} [*a{n}]\\n' for n in range(10**5))", "nested deeper"),
        ("'- &a0 x\\n' + ''.join(f'- &a{n + 1} [{f\"*a{n},\" * 9}]\\n' for n in range(30))", "aliases expand"),
        ("'- &a ' + 'x' * 10**6 + '\\n- *a' * 10**5", "aliases expand"),
        ("'- &a {' + ''.join(f'k{n},' for n in range(10**4)) + '}' + '\\n- <<: *a' * 10**5", "aliases expand"),
        (None, "larger than the limit of 256 MiB"),
    ],
    ids=["brackets", "dashes", "json", "alias chain", "laughs", "long alias", "merges", "size"],
)
def test_input_past_a_limit_is_refused_within_little_memory_and_time(expression, message, tmp_path, pytestconfig):
    script = f"""if True:
        import resource, sys
        from dnssource.cluster.manifests.files import read
        from dnssource.model.errors import Failure
        with open(sys.argv[1], "w") as file:
            {f"file.write({expression})" if expression else "file.truncate(2**32)"}
        resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        try:
            read(sys.argv[1])
        except Failure as error:
            print(error)"""
    command = [sys.executable, "-c", script, tmp_path / "big.yaml"]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert message in done.stdout, done.stderr
