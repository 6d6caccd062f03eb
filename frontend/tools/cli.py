"""`milliner`: compile or verify a model; run, time or describe a package; generate ES APIs."""

import sys
from collections.abc import Sequence
from importlib.metadata import version

from milliner.dialects.errors import MillinerError
from milliner.tools import bench, compile, gen_es, inspect, run, verify
from milliner.tools.options import Parser

# Each has `declare(parser)` and `run(options)`, and imports the compiler only when it runs.
_COMMANDS = {
    "compile": compile,
    "run": run,
    "bench": bench,
    "inspect": inspect,
    "verify": verify,
    "gen-es": gen_es,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("milliner", description="Compile models to C libraries.")
    parser.add_argument("--version", action="version", version=f"milliner {version('milliner')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        summary = command.__doc__
        command.declare(commands.add_parser(name, help=summary, description=summary))
    words = sys.argv[1:] if arguments is None else list(arguments)
    chosen = parser.parse_known_args(words)[0].command
    # Only a command's own parser can take inputs on both sides of its options.
    options = commands.choices[chosen].parse_intermixed_args(words[1:])
    try:
        _COMMANDS[chosen].run(options)
    except (MillinerError, OSError) as error:
        print(f"milliner: error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("milliner: error: out of memory", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
