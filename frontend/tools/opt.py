"""`milliner-opt`: run passes on IR and print the result, as `mlir-opt` does."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from milliner.dialects.context import irdl_text
from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.program import Program
from milliner.lowering.passes import registered_passes
from milliner.pipeline import Pipeline
from milliner.tools.diagnostics import Diagnostic, collecting, mismatches

_SEPARATOR = "// -----"


def main(arguments: Sequence[str] | None = None) -> int:
    options, pass_flags = _parser().parse_known_args(arguments)
    try:
        if options.list_passes:
            for name, each in sorted(registered_passes().items()):
                print(f"--{name:<28} {each.summary}")
            return 0
        if options.print_irdl:
            print(irdl_text(), end="")
            return 0
        return _run(options, _pipeline(options.pass_pipeline, pass_flags))
    except (MillinerError, OSError, UnicodeDecodeError) as error:
        print(f"milliner-opt: error: {error}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "milliner-opt",
        description="Run passes on IR. Name each, Milliner's or MLIR's, as --PASS[=OPTIONS].",
        allow_abbrev=False,
    )
    parser.add_argument("input", nargs="?", default="-", help="a file, or - for standard input")
    parser.add_argument("-o", dest="output", default="-", help="where to write the result")
    parser.add_argument("--pass-pipeline", default="", help="the passes, in MLIR's textual form")
    for flag, text in {
        "--split-input-file": f"treat each part between '{_SEPARATOR}' lines on its own",
        "--verify-diagnostics": "check errors and warnings against expected-* comments",
        "--mlir-print-ir-after-all": "print the IR to standard error after each pass",
        "--mlir-print-debuginfo": "print locations",
        "--list-passes": "list Milliner's passes",
        "--print-irdl": "print the dialects, for mlir-opt --irdl-file",
    }.items():
        parser.add_argument(flag, action="store_true", help=text)
    return parser


def _pipeline(text: str, flags: Sequence[str]) -> Pipeline:
    if text and flags:
        raise InputError(f"give either --pass-pipeline or flags such as {flags[0]}, not both")
    named = (flag.lstrip("-").partition("=") for flag in flags)
    return Pipeline.parse(text or ",".join(n + (f"{{{o}}}" if o else "") for n, _, o in named))


def _run(options: argparse.Namespace, pipeline: Pipeline) -> int:
    from_file = options.input != "-"
    name = options.input if from_file else "<stdin>"
    text = Path(name).read_text(encoding="utf-8") if from_file else sys.stdin.read()
    outputs, failed = [], False
    for part in _parts(text) if options.split_input_file else [text]:
        diagnostics: list[Diagnostic] = []
        with collecting(diagnostics):
            program = Program.parse(part, Path(name).parent)
            outputs.append(_transform(program, pipeline, options))
        if options.verify_diagnostics:
            diagnostics = mismatches(part, diagnostics)
        for diagnostic in diagnostics:
            print(diagnostic.text(name), file=sys.stderr)
            failed |= diagnostic.severity == "error"
    result = f"\n{_SEPARATOR}\n".join(outputs)
    if options.output == "-":
        print(result)
    elif not failed:
        Path(options.output).write_text(result, encoding="utf-8")
    return int(failed)


def _transform(program: Program, pipeline: Pipeline, options: argparse.Namespace) -> str:
    def after_pass(name: str, _seconds: float) -> None:
        program.verify()
        if options.mlir_print_ir_after_all:
            print(f"// -----// IR Dump After {name} //----- //", file=sys.stderr)
            print(program.text(locations=options.mlir_print_debuginfo), file=sys.stderr)

    pipeline.run(program, after_pass)
    return program.text(locations=options.mlir_print_debuginfo)


def _parts(text: str) -> Iterator[str]:
    """Each part after as many empty lines as came before it, so that line numbers hold."""
    lines = 0
    for part in re.split(rf"^{_SEPARATOR}$", text, flags=re.MULTILINE):
        yield "\n" * lines + part
        lines += part.count("\n")
