"""The command line. Modules are imported as a command needs them, so that `--help` is quick."""

import os
import sys

from dnssource.cli.arguments import parse_arguments
from dnssource.model.errors import Failure, printable


def main() -> int:
    # As on stderr: in a locale that lacks a character of some name, it is escaped.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        arguments = parse_arguments(sys.argv[1:])
        from dnssource.cli.commands import run

        run(arguments)
        sys.stdout.flush()
        return 0
    except Failure as failure:
        for line in failure.args:
            print(f"dnssource: {printable(str(line))}", file=sys.stderr)
        return failure.exit_status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
