"""`milliner-opt`: run passes on IR and print the result, as `mlir-opt` does."""

import argparse
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from operator import methodcaller
from pathlib import Path

from milliner.dialects.attributes import encode
from milliner.dialects.context import (
    allowing_unregistered,
    declared_dialects,
    irdl_text,
    mlir_context,
    upstream_dialects,
)
from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.limits import read_limited
from milliner.dialects.program import BYTECODE_MAGIC, Program
from milliner.dialects.text import decode, printable
from milliner.lowering.framework.passes import registered_rules
from milliner.pipeline import Pipeline, Report
from milliner.pipeline.standard import STAGES
from milliner.pipeline.syntax import name_of
from milliner.tools.diagnostics import Diagnostic, collecting, mismatches
from milliner.tools.options import Parser

_SEPARATOR = "// -----"
_SWITCHES = {
    "--allow-unregistered-dialect": "allow ops, types and attributes of dialects that are unknown",
    "--split-input-file": f"treat each part between '{_SEPARATOR}' lines on its own",
    "--verify-diagnostics": "check errors and warnings against expected-* comments",
    "--mlir-print-ir-before-all": "print the IR to standard error before each pass",
    "--mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "--mlir-print-op-generic": "print every op in the generic form",
    "--mlir-print-debuginfo": "print locations",
    "--mlir-timing": "print the time of each pass to standard error",
    "--mlir-pass-statistics": "print how often each rule fired to standard error",
    "--emit-bytecode": "write MLIR's binary form",
    "--list-passes": "list the passes, with a plugin's, and the stages",
    "--list-rules": "list the rules, with a plugin's",
    "--show-dialects": "list the dialects, with a plugin's",
    "--print-irdl": "print Milliner's and a plugin's dialects, for mlir-opt --irdl-file",
}
_LISTS = {
    "--mlir-print-ir-before": ("PASS,...", "print the IR to standard error before these passes"),
    "--mlir-print-ir-after": ("PASS,...", "print the IR to standard error after these passes"),
    "--disable": ("NAME,...", "switch off rules or passes"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    options, pass_flags = _parse(sys.argv[1:] if arguments is None else arguments)
    try:
        pipeline = _pipeline(options, pass_flags)
        if listing := "\n".join(_listing(options, pipeline)):
            print(listing)
            return 0
        with allowing_unregistered(options.allow_unregistered_dialect):
            return _run(options, pipeline)
    except MillinerError as error:
        print(f"{error.where or 'milliner-opt'}: error: {error.message}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"{error.filename or 'milliner-opt'}: error: {error.strerror}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parse(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """The options, and the flags that name passes. As in LLVM, one dash is as good as two."""
    parser = Parser(
        "milliner-opt",
        description="Run passes on IR. Name each, Milliner's or MLIR's, as --PASS[=OPTIONS].",
        allow_abbrev=False,
    )
    add, names = parser.add_argument, methodcaller("split", ",")
    add("input", nargs="?", default="-", help="a file, or - for standard input")
    add("-o", dest="output", default="-", metavar="FILE", help="where to write the result")
    add("--pass-pipeline", default="", metavar="TEXT", help="the passes, in MLIR's textual form")
    add("--load-pass-plugin", action="append", default=[], metavar="FILE.py", help="load a plugin")
    for flag, text in _SWITCHES.items():
        add(flag, action="store_true", help=text)
    for flag, (metavar, text) in _LISTS.items():
        add(flag, action="extend", default=[], type=names, metavar=metavar, help=text)
    own = {"--pass-pipeline", "--load-pass-plugin", "--help", *_SWITCHES, *_LISTS}
    known: list[str] = []
    pass_flags: list[str] = []
    for argument in arguments:
        flag = re.sub(r"^-(?=\w[\w-])", "--", argument)
        is_pass = flag.startswith("--") and flag.partition("=")[0] not in own
        (pass_flags if is_pass else known).append(flag)
    return parser.parse_args(known), pass_flags


def _pipeline(options: argparse.Namespace, flags: Sequence[str]) -> Pipeline:
    """Plugins extend the standard pipeline, so a stage's name takes in what they add to it."""
    if options.pass_pipeline and flags:
        raise InputError(f"give either --pass-pipeline or flags such as {flags[0]}, not both")
    standard = Pipeline()
    for plugin in options.load_pass_plugin:
        standard.load_plugin(plugin)
    named = (flag.lstrip("-").partition("=") for flag in flags)
    steps = [name + (f"{{{given}}}" if given else "") for name, _, given in named]
    pipeline = standard.with_passes([options.pass_pipeline, *steps]).disable(*options.disable)
    for name in (*options.mlir_print_ir_before, *options.mlir_print_ir_after):
        if name not in map(name_of, pipeline):
            raise InputError(f"cannot print the IR at '{name}': no such pass is to run")
    return pipeline


def _listing(options: argparse.Namespace, pipeline: Pipeline) -> Iterator[str]:
    if options.list_passes:
        passes = sorted(pipeline.available().items())
        yield from (f"--{name:<28} {each.summary}" for name, each in passes)
        yield from (f"--{name:<28} The stage from {x[0]} to {x[-1]}." for name, x in STAGES.items())
    if options.list_rules:
        of_passes = (rule for each in pipeline.available().values() for rule in each.rules)
        for rule in sorted({*registered_rules(), *of_passes}, key=lambda rule: rule.name):
            summary = (inspect.getdoc(rule.function) or "").partition("\n")[0]
            yield f"{rule.name:<30} {summary}".rstrip()
    if options.show_dialects:
        names = [*declared_dialects(), *upstream_dialects()]
        yield "Available Dialects: " + ",".join(sorted(names))
    if options.print_irdl:
        yield irdl_text().rstrip()


def _run(options: argparse.Namespace, pipeline: Pipeline) -> int:
    from_file = options.input != "-"
    name = options.input if from_file else "<stdin>"
    with Path(name).open("rb") if from_file else sys.stdin.buffer as stream:
        data = read_limited(stream, name)
    if options.emit_bytecode and options.split_input_file:
        raise InputError("--emit-bytecode writes one module, so it cannot split its input")
    outputs, failed, report = [], False, Report()
    for part in _parts(data, name, split=options.split_input_file):
        diagnostics: list[Diagnostic] = []
        with collecting(diagnostics):
            program = Program.parse(part, Path(name).parent)
            try:
                _transform(program, pipeline, options)
            finally:
                report.passes += pipeline.report.passes
            outputs.append(_result(program, options))
        if options.verify_diagnostics and isinstance(part, str):
            diagnostics = mismatches(part, diagnostics)
        for diagnostic in diagnostics:
            print(diagnostic.text(name), file=sys.stderr)
            failed |= diagnostic.severity == "error"
    result = f"{_SEPARATOR}\n".encode().join(outputs)
    if options.output == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(result)
    elif not failed:
        Path(options.output).write_bytes(result)
    if options.mlir_pass_statistics:
        print(report.statistics_text(), file=sys.stderr)
    if options.mlir_timing:
        print(report.timing_text(), file=sys.stderr)
    return int(failed)


def _transform(program: Program, pipeline: Pipeline, options: argparse.Namespace) -> None:
    upcoming = map(name_of, pipeline)

    def dump(when: str, name: str | None) -> None:
        option = f"mlir_print_ir_{when.lower()}"
        if name and (getattr(options, f"{option}_all") or name in getattr(options, option)):
            print(f"// -----// IR Dump {when} {name} //----- //", file=sys.stderr)
            print(_text(program, options), file=sys.stderr)

    def after_pass(name: str, _seconds: float) -> None:
        program.verify()
        dump("After", name)
        dump("Before", next(upcoming, None))

    dump("Before", next(upcoming, None))
    pipeline.run(program, after_pass)


def _text(program: Program, options: argparse.Namespace) -> str:
    generic = options.mlir_print_op_generic
    text = program.text(locations=options.mlir_print_debuginfo, generic=generic)
    with mlir_context():  # MLIR calls the text that it was given "-".
        return text.replace('loc("-":', f"loc({encode(printable(options.input))}:")


def _result(program: Program, options: argparse.Namespace) -> bytes:
    if options.output != "-":  # The file is of no use without the constants that it names.
        program.save_constants(Path(options.output).parent)
    return program.bytecode() if options.emit_bytecode else f"{_text(program, options)}\n".encode()


def _parts(data: bytes, name: str, *, split: bool) -> Iterator[str | bytes]:
    """Each part after as many empty lines as came before it, so that line numbers hold."""
    if data.startswith(BYTECODE_MAGIC):
        yield data
        return
    text, lines = decode(data, name), 0
    for part in re.split(rf"^{_SEPARATOR}\r?$", text, flags=re.MULTILINE) if split else [text]:
        yield "\n" * lines + part
        lines += part.count("\n")


if __name__ == "__main__":
    sys.exit(main())
