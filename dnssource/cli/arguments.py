"""The subcommands and their flags. Values stay text here: `settings.load` checks them all together."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, NoReturn

from dnssource import __version__
from dnssource.model.errors import UsageError, quote, suggest
from dnssource.settings.foreign import foreign
from dnssource.settings.table import OPTIONS, TITLES, Option

_DERIVING = ("cluster", "shared", "nodes", "health")
_SERVING = (*_DERIVING, "listeners", "backend", "sites", "holding")


class _Command(NamedTuple):
    help: str
    shown: tuple[str, ...]  # groups of flags
    accepted: tuple[str, ...]  # more groups than are shown, so that serve's flags can be pasted after `records`
    without: tuple[str, ...] = ()  # settings of those groups that it does not take


def _asking(help: str) -> _Command:
    return _Command(help, ("asking", "cluster"), ("asking", "cluster"), without=("manifests",))


COMMANDS = {
    "serve": _Command("Follow the cluster, and serve the webhook and DNS.", _SERVING, _SERVING),
    "records": _Command("Print the derived records.", _DERIVING, _SERVING),
    "explain": _Command("Tell why a name lists a node, or does not.", ("asking", *_DERIVING), tuple(TITLES)),
    "status": _asking("Sum up a running instance."),
    "plan": _asking("Show where DNS differs from what it should hold."),
    "wait-drained": _asking("Wait until no resolver can still send traffic to a node."),
    "adopt": _Command("Print the chart's values for taking over from an external-dns.", ("cluster",), ("cluster",)),
}
_OPERANDS = {
    "explain": " [NAME | ADDRESS | node/NAME | KIND/NAMESPACE/NAME]",
    "wait-drained": " [NODE...]",
    "adopt": " NAMESPACE/DEPLOYMENT",
}


class Arguments(NamedTuple):
    """A parsed command line, with the complaints about flags that are unknown."""

    command: str
    own: argparse.Namespace  # those that are not settings
    flags: dict[str, object]
    errors: list[str]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def parse_arguments(argv: Sequence[str]) -> Arguments:
    parser = _Parser(prog="dnssource", description="DNS that follows a Kubernetes cluster's nodes.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"dnssource {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    actions = {name: list(_add_command(subparsers.add_parser, name)) for name in COMMANDS}
    if argv and argv[0] not in (*COMMANDS, "-h", "--help", "--version"):
        if argv[0].startswith("-"):
            parser.error(f"flags go after the command, one of {', '.join(COMMANDS)}")
        raise UsageError(f"unknown command {quote(argv[0])}{suggest(argv[0], COMMANDS)}")

    # argparse takes no value after a switch, and people who write Helm values give one.
    switches = {option.flag for option in OPTIONS.values() if not option.metavar}
    words = [word.replace("=", ":=", 1) if word.partition("=")[0] in switches else word for word in argv]
    own, unknown = parser.parse_known_args(words)
    if own.command == "wait-drained" and not any(word.startswith("-") for word in unknown):
        own.nodes, unknown = own.nodes + unknown, []  # argparse takes only the first run of operands
    known = ["--help", *(flag for action in actions[own.command] for flag in action.option_strings)]
    flags = {name: value for name, value in vars(own).items() if name in OPTIONS}
    return Arguments(own.command, own, flags, _complaints(unknown, known))


def _complaints(unknown: list[str], known: list[str]) -> list[str]:
    """Values are left out: one may be a secret that was meant for external-dns."""
    flags = [word.partition("=")[0].rstrip(":") for word in unknown if word.startswith("-")]
    if unknown and not flags:
        return [f"unexpected argument {quote(unknown[0])}; a list repeats its flag"]
    return [_complaint(flag, known) for flag in dict.fromkeys(flags)]


def _complaint(flag: str, known: list[str]) -> str:
    if advice := foreign(flag.removeprefix("--")):
        return f"{flag} {advice}"
    if any(flag.replace("--no-", "--", 1) == option.flag and option.flag not in known for option in OPTIONS.values()):
        return f"{flag} belongs to another command"
    return f"unknown flag {flag}{suggest(flag, known)}"


def _add_command(add_parser: Callable[..., _Parser], name: str) -> Iterator[argparse.Action]:
    """Yields the flags that it adds."""
    command = COMMANDS[name]
    parser = add_parser(
        name,
        help=command.help,
        description=command.help,
        usage=f"dnssource {name}{_OPERANDS.get(name, '')} [flags]",
        epilog="Each grouped flag is also a variable (DNSSOURCE_MIN_TARGETS) and a key in the file (min-targets).",
        allow_abbrev=False,
    )
    yield parser.add_argument("--config", metavar="FILE", help="A YAML file of settings.")
    if name not in ("serve", "adopt"):
        yield parser.add_argument("-o", "--output", choices=("table", "json"), default="table")
    if name == "explain":
        parser.add_argument("subject", nargs="?", default="", help=argparse.SUPPRESS)
        yield parser.add_argument(
            "--cordon",
            metavar="NODE",
            action="append",
            default=[],
            help="Show what cordoning it would change. Repeat it, or split by commas, for several at once.",
        )
        yield _add_selector(parser, "Show what cordoning all nodes with these labels would change.")
    if name == "wait-drained":
        parser.add_argument("nodes", nargs="*", help=argparse.SUPPRESS)
        yield _add_selector(parser, "Also wait for all nodes with these labels.")
        text = "Give up after this. Default: after 5m, unless only a known deadline remains."
        yield parser.add_argument("--timeout", metavar="DURATION", help=text)
    if name == "adopt":
        parser.add_argument("deployment", nargs="?", default="", help=argparse.SUPPRESS)
        text = "external-dns's version, if its image's tag does not tell."
        yield parser.add_argument("--image-version", metavar="VERSION", help=text)
    if name == "plan":
        yield parser.add_argument("--all", action="store_true", help="Also show what external-dns will never write.")
        text = "Exit 1 unless a takeover would change only nodes and TTLs."
        yield parser.add_argument("--check", action="store_true", help=text)
    if name == "status":
        yield parser.add_argument("--check", action="store_true", help="Exit 1 if there is any fault.")
    groups = {group: parser.add_argument_group(TITLES[group]) for group in command.shown}
    for option in OPTIONS.values():
        if (option.group in command.accepted and option.name not in command.without) or option.name.startswith("log_"):
            yield _add_option(groups.get(option.group, parser).add_argument, option, shown=option.group in groups)


def _add_selector(parser: _Parser, help: str) -> argparse.Action:
    return parser.add_argument("-l", "--selector", metavar="SELECTOR", action="append", default=[], help=help)


def _add_option(add: Callable[..., argparse.Action], option: Option, shown: bool) -> argparse.Action:
    text = option.help + (" Repeatable." if option.many else "")
    text += f" Default: {option.default}." if option.default not in ("", "false") else ""
    text = text.replace("%", "%%") if shown else argparse.SUPPRESS
    if option.metavar:
        action = "append" if option.many else "store"
        return add(option.flag, action=action, metavar=option.metavar, help=text, default=argparse.SUPPRESS)
    add(f"{option.flag}:", dest=option.name, help=argparse.SUPPRESS, default=argparse.SUPPRESS)
    return add(option.flag, action=argparse.BooleanOptionalAction, help=text, default=argparse.SUPPRESS)
