"""Splits a template into its text and the tokens of its actions, and makes a tree of them."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from dnssource.model.errors import quote

_SPACE = " \t\r\n"
_OPEN = re.compile(rf"\{{\{{(?P<trim>-[{_SPACE}])?")
_CLOSE = rf"[{_SPACE}]-\}}\}}[{_SPACE}]*+|\}}\}}"
_COMMENT = re.compile(rf"/\*(?>.*?\*/)(?:{_CLOSE})", re.DOTALL)
_TOKEN = re.compile(
    rf"""(?P<close>{_CLOSE})
       | (?P<space>[{_SPACE}])
       | (?P<string>"(?:[^"\\\n]|\\.)*+"|`[^`]*+`)
       | (?P<number>[-+]?\.?[0-9][\w.]*+)
       | (?P<field>\.\w++)
       | (?P<variable>\$\w*+|\.)
       | (?P<word>\w++)
       | (?P<sign>:=|[=|(),])""",
    re.VERBOSE,
)
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|([0-3][0-7]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))")
_ESCAPED = dict(zip(b'abfnrtv\\"', b'\a\b\f\n\r\t\v\\"', strict=True))

MAX_DEPTH = 100  # blocks, parentheses and pipeline stages within each other; it keeps every walk within Python's stack

_WORDS = {"true": True, "false": False, "nil": None}
_BLOCKS = ("if", "with", "range")
_NUMBER = re.compile(r"[-+]?(?:(0|[1-9][0-9]{0,17})|[0-9]{0,18}\.[0-9]{1,18})")


class Token(NamedTuple):
    """A stretch of text, or one word or sign of an action."""

    kind: str  # text, open, end, or a group of _TOKEN
    text: str
    spaced: bool = False  # it follows a space, which tells the two arguments `.A .B` from the chain `.A.B`


def tokens(text: str) -> Iterator[Token]:
    """Comments and trim markers end here."""
    position = 0
    while opening := _OPEN.search(text, position):
        before = text[position : opening.start()]
        yield from _text(before.rstrip(_SPACE) if opening["trim"] else before)
        position = opening.end()
        if comment := _COMMENT.match(text, position):
            position = comment.end()
            continue
        yield Token("open", "{{")
        kind = ""
        while kind != "close":
            match = _TOKEN.match(text, position)
            if not match:
                raise ValueError(_unreadable(text[position:]))
            spaced, kind, position = kind == "space", match.lastgroup or "", match.end()
            if kind != "space":
                yield Token(kind, "}}" if kind == "close" else match[0], spaced)
    yield from _text(text[position:])
    yield Token("end", "")


def _text(text: str) -> Iterator[Token]:
    if "{" in text or "}" in text:
        raise ValueError("a brace stands outside {{...}}")
    if text:
        yield Token("text", text)


def _unreadable(rest: str) -> str:
    if not rest:
        return "a {{ has no }}"
    if rest.startswith("'"):
        return "single quotes are not supported; a string takes double quotes"
    if rest.startswith("-"):
        return f'{quote(rest)} cannot be read; a key with a dash needs the form index .Labels "KEY"'
    return f"{quote(rest)} cannot be read"


def unquote(literal: str) -> str:
    if literal.startswith("`"):
        return literal[1:-1].replace("\r", "")
    try:
        return _ESCAPE.sub(_unescape, literal[1:-1].encode()).decode()
    except (KeyError, ValueError, OverflowError):
        raise ValueError(f"the string {quote(literal)} has a bad escape") from None


def _unescape(match: re.Match[bytes]) -> bytes:
    byte, octal, short, long, letter = match.groups()
    if short or long:
        return chr(int(short or long, 16)).encode()
    return bytes([int(byte, 16) if byte else int(octal, 8) if octal else _ESCAPED[letter[0]]])


class Constant(Struct, frozen=True):
    """A string, a number, true, false or nil."""

    value: str | bool | int | float | None


class Variable(Struct, frozen=True):
    """The use of a variable, or of the dot."""

    name: str  # with its $; "." is the dot


class Chain(Struct, frozen=True):
    """Fields or map keys, one within the other."""

    start: "Expression"
    names: tuple[str, ...]


class Call(Struct, frozen=True):
    """A function with its arguments. A pipeline is a call too: `a | f b` is `f b a`."""

    function: str
    arguments: tuple["Expression", ...]


Expression = Constant | Variable | Chain | Call
DOT = Variable(".")


class Action(Struct, frozen=True):
    """Prints its value, unless it gives it to variables."""

    value: Expression
    variables: tuple[str, ...] = ()
    declares: bool = True  # := rather than =


class Block(Struct, frozen=True):
    """A keyword's action, with all up to its {{end}}."""

    keyword: str  # if, with or range
    head: Action
    body: "Body"
    otherwise: "Body"


class Jump(Struct, frozen=True):
    """Leaves a range, or its present turn."""

    keyword: str  # break or continue


Body = tuple[str | Action | Block | Jump, ...]


def parse(text: str) -> tuple[Body, set[str]]:
    """The tree, and the variables that are given a new value somewhere."""
    parser = _Parser(text)
    body = parser.body(0, looping=False)
    if parser.next.kind != "end":
        raise ValueError(f"{{{{{parser.next.text}}}}} belongs to no if, with or range")
    _limit_depth(body)
    return body, parser.assigned


def _limit_depth(body: Body) -> None:
    """The parser limits its own depth, but a later stage of a pipeline also pushes all before it one level down."""
    waiting: list[tuple[object, int]] = [(part, 0) for part in body]
    while waiting:
        part, depth = waiting.pop()
        _require_depth(depth)
        match part:
            case Block(_, head, inner, otherwise):
                waiting += ((each, depth + 1) for each in (head, *inner, *otherwise))
            case Call(_, arguments):
                waiting += ((each, depth + 1) for each in arguments)
            case Action(value) | Chain(value):
                waiting.append((value, depth))


def _require_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = deque(tokens(text))
        self.assigned: set[str] = set()

    @property
    def next(self) -> Token:
        return self._tokens[0]

    def body(self, depth: int, looping: bool) -> Body:
        """Stops at the end of the template, or at the keyword of an {{else}} or {{end}}."""
        parts: list[str | Action | Block | Jump] = []
        while self.next.kind != "end":
            token = self._tokens.popleft()
            if token.kind == "text":
                parts.append(token.text)
            elif self.next.text in ("else", "end"):
                break
            elif self.next.text in _BLOCKS:
                parts.append(self._block(depth + 1, looping))
            elif self.next.text in ("break", "continue"):
                if not looping:
                    raise ValueError(f"{self.next.text} stands outside a range")
                parts.append(Jump(self._tokens.popleft().text))
                self._expect("}}")
            elif self.next.text in ("define", "template", "block"):
                raise ValueError(f"{self.next.text} is not supported")
            else:
                parts.append(self._action(depth, most_variables=1))
        return tuple(parts)

    def _block(self, depth: int, looping: bool) -> Block:
        keyword = self._tokens.popleft().text
        head = self._action(depth, most_variables=2 if keyword == "range" else 1)
        body = self.body(depth, looping or keyword == "range")
        otherwise: Body = ()
        if self._take("else"):
            if self.next.text == keyword != "range":  # `else if` and `else with` share their first block's end
                return Block(keyword, head, body, (self._block(depth + 1, looping),))
            self._expect("}}")
            otherwise = self.body(depth, looping)
        if self.next.kind == "end":
            raise ValueError(f"{keyword} has no {{{{end}}}}")
        self._expect("end")
        self._expect("}}")
        return Block(keyword, head, body, otherwise)

    def _action(self, depth: int, most_variables: int) -> Action:
        variables, declares = [], True
        if self.next.text.startswith("$") and self._tokens[1].text in (":=", "=", ","):
            variables.append(self._tokens.popleft().text)
            if most_variables > 1 and self._take(","):
                if not self.next.text.startswith("$"):
                    raise self._unexpected()
                variables.append(self._tokens.popleft().text)
            declares = self._take(":=")
            if not declares:
                self._expect("=")
                self.assigned.update(variables)
        value = self._pipeline(depth)
        self._expect("}}")
        return Action(value, tuple(variables), declares)

    def _pipeline(self, depth: int) -> Expression:
        value = self._command(depth, ())
        while self._take("|"):
            depth += 1
            value = self._command(depth, (value,))
        return value

    def _command(self, depth: int, piped: tuple[Expression, ...]) -> Expression:
        _require_depth(depth)
        first = self.next
        head, arguments = self._operand(depth), []
        while self.next.text not in ("|", ")", "}}"):
            if not self.next.spaced:
                raise self._unexpected()
            arguments.append(self._operand(depth))
        if first.kind == "word" and isinstance(head, Call):
            return Call(head.function, (*arguments, *piped))
        if arguments or piped:
            raise ValueError(f"{quote(first.text)} is given an argument, but it is no function")
        if head == Constant(None):
            raise ValueError("nil can only be an argument")
        return head

    def _operand(self, depth: int) -> Expression:
        first, names = self.next, []
        start = DOT if first.kind == "field" else self._term(depth)
        if first.kind == "field" or first.text.startswith(("(", "$")):  # nothing else can be followed by fields
            while self.next.kind == "field" and (self.next is first or not self.next.spaced):
                names.append(self._tokens.popleft().text.removeprefix("."))
        return Chain(start, tuple(names)) if names else start

    def _term(self, depth: int) -> Expression:
        if self._take("("):
            value = self._pipeline(depth + 1)
            self._expect(")")
            return value
        if self.next.kind not in ("string", "number", "variable", "word"):
            raise self._unexpected()
        kind, text, _ = self._tokens.popleft()
        if kind == "string":
            return Constant(unquote(text))
        if kind == "number":
            if not (number := _NUMBER.fullmatch(text)):
                hint = 'a key that starts with a digit needs the form index .Labels "KEY"'
                raise ValueError(f"{quote(text)} is not a plain decimal number; {hint}")
            return Constant(int(text) if number[1] else float(text))
        if kind == "variable":
            return Variable(text)
        return Constant(_WORDS[text]) if text in _WORDS else Call(text, ())

    def _take(self, text: str) -> bool:
        if found := self.next.text == text:
            self._tokens.popleft()
        return found

    def _expect(self, text: str) -> None:
        if not self._take(text):
            raise ValueError(f"{text} is missing before {quote(self.next.text)}")

    def _unexpected(self) -> ValueError:
        return ValueError(f"{quote(self.next.text)} is out of place")
