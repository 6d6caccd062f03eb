"""`milliner`: compile a model, and run, time or describe a package."""

import argparse
import sys
from collections.abc import Sequence

from milliner.dialects.errors import MillinerError
from milliner.tools import compile

# Each has `declare(parser)` and `run(options)`, and imports the compiler only when it runs.
_COMMANDS = {"compile": compile}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("milliner", description="Compile models to C libraries.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        summary = command.__doc__
        command.declare(commands.add_parser(name, help=summary, description=summary))
    options = parser.parse_args(arguments)
    try:
        _COMMANDS[options.command].run(options)
    except (MillinerError, OSError) as error:
        print(f"milliner: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
