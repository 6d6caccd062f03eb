"""From the LLVM dialect to object files."""

import re
from collections.abc import Iterable
from pathlib import Path
from time import perf_counter

from mlir import ir
from mlir.dialects.llvm import translate_module_to_llvmir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.locations import describe
from milliner.dialects.navigate import body, descendants
from milliner.dialects.program import Program
from milliner.dialects.target import baseline_machine
from milliner.lowering.llvm import abi
from milliner.package import toolchain
from milliner.package.exports import Service
from milliner.package.platform import System
from milliner.package.stages import StageWriter

CODE = "code.o"

# The machine combiner regroups integer sums, after which a tile no longer fits the registers.
_LLC = ("llc", "-O2", "-relocation-model=pic", "-disable-verify", "-x86-machine-combiner=false")

# Loops are scheduled already, so LLVM only tidies. It unrolls just those that are annotated.
_OPT = ("opt", "-unroll-threshold=1", "-unroll-allow-peeling=false")
_TIDY = "early-cse,instcombine<no-verify-fixpoint>,simplifycfg"
_PASSES = (
    f"function(sroa,{_TIDY},loop-mssa(loop-rotate,licm),loop(loop-unroll-full),"
    f"instsimplify,sroa,{_TIDY}),ipsccp,deadargelim,cgscc(inline,function-attrs),globaldce,"
    "function(sroa,loop-mssa(loop-rotate,licm),loop(indvars,loop-deletion),"
    f"gvn,dse,adce,sroa,{_TIDY},loop-mssa(licm))"
)

# MLIR promises LLVM that no subscript times a stride is negative, which a reversed array breaks.
# The flags are edited as text because they are native properties of their ops: the bindings can
# neither read nor set them, and no option of the conversion to LLVM leaves them out.
_UNSIGNED_ADDRESSING = re.compile(r"(?m)^(  %\d+ = (?:add|mul|getelementptr inbounds)) nuw")


def translate(program: Program, services: Iterable[Service]) -> str:
    """LLVM IR for a lowered program, to which this adds the `services`."""
    with program.active():
        # MLIR's translation crashes on an op that it does not know.
        for operation in descendants(program.operation)[1:]:
            if not operation.name.startswith("llvm."):
                message = f"'{operation.name}' could not be lowered to machine code"
                raise UnsupportedError(message, describe(operation.location))
        with ir.InsertionPoint(program.module.body):
            for service in services:
                _forward(service)
        return _UNSIGNED_ADDRESSING.sub(r"\1", translate_module_to_llvmir(program.operation))


def _forward(service: Service) -> None:
    types = [_llvm_type(each.rpartition(" ")[0]) for each in service.parameters]
    results = [] if service.result == "void" else [_llvm_type(service.result)]
    function = abi.llvm_function(service.name, types, results[0] if results else None)
    function.attributes["passthrough"] = encode(["nounwind"])
    signature = function.attributes["function_type"]
    emit.operation("llvm.func", regions=1, sym_name=service.callee, function_type=signature)
    with ir.InsertionPoint(body(function)):
        call = abi.llvm_call(service.callee, list(body(function).arguments), results)
        emit.operation("llvm.return", list(call.results))


def _llvm_type(c_type: str) -> ir.Type:
    return abi.pointer() if c_type.endswith("*") else abi.integer(64 if "64" in c_type else 32)


def compile_code(llvm_ir: str, system: System, folder: Path, stages: StageWriter | None) -> None:
    """Write `CODE` into `folder`."""

    def run(tool: str, *options: str) -> float:
        start = perf_counter()
        target = (f"-mtriple={system.triple}", f"-mcpu={baseline_machine(system.architecture).cpu}")
        toolchain.llvm(tool, *target, *options, folder=folder)
        return perf_counter() - start

    (folder / "code.ll").write_text(llvm_ir, encoding="utf-8")
    tidying = run(*_OPT, f"-passes={_PASSES}", "-S", "code.ll", "-o", "tidy.ll")
    selecting = run(*_LLC, "tidy.ll", "-filetype=obj", "-o", CODE)
    if stages:
        run(*_LLC, "tidy.ll", "-o", "code.s")
        stages.add_listing("translated", folder / "code.ll")
        stages.add_listing("optimized", folder / "tidy.ll", tidying)
        stages.add_listing("assembly", folder / "code.s", selecting)
