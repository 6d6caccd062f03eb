"""An oracle for upstream IR: MLIR's own passes to scalar loops, run by its execution engine."""

import ctypes
import re

import numpy as np
from mlir import ir
from mlir.dialects import linalg
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager
from mlir.runtime import get_ranked_memref_descriptor, ranked_memref_to_numpy

import milliner
from milliner.dialects.navigate import descendants
from milliner.package.build import Build, Format
from milliner.package.ir_file import read_ir

_TO_BUFFERS = """builtin.module(
  inline,
  func.func(
    tosa-infer-shapes, tosa-optional-decompositions, tosa-to-scf, tosa-to-linalg-named,
    tosa-to-linalg, tosa-to-arith{include-apply-rescale=1}, tosa-to-tensor
  ),
  convert-elementwise-to-linalg, lower-affine,
  one-shot-bufferize{
    bufferize-function-boundaries=1 function-boundary-type-conversion=identity-layout-map
    allow-return-allocs-from-loops=1
  }
)"""
_TO_LLVM = """builtin.module(
  convert-linalg-to-loops, scf-forall-to-for,
  func.func(lower-vector-mask, lower-vector-multi-reduction), convert-vector-to-scf,
  expand-strided-metadata, lower-affine, arith-expand, convert-vector-to-llvm, convert-scf-to-cf,
  convert-math-to-funcs, convert-math-to-llvm, convert-math-to-libm, convert-to-llvm,
  reconcile-unrealized-casts
)"""
_DTYPES = {"f": "float", "i": "int", "ui": "uint"}


def dtype_of(element):
    kind, bits = re.fullmatch(r"(\D+)(\d*)", str(element)).groups()
    return "int64" if kind == "index" else "bool" if bits == "1" else _DTYPES[kind] + bits


def random_inputs(text, sizes, seed=0):
    """For the function `f`. Each `?` takes the next of `sizes`, and so does each index."""
    rng, sizes, inputs = np.random.default_rng(seed), iter(sizes), []
    with ir.Context():
        module = ir.Module.parse(text)
        for found in ir.SymbolTable(module.operation)["f"].type.inputs:
            shape = [next(sizes) if n < 0 else n for n in getattr(found, "shape", ())]
            dtype = np.dtype(dtype_of(getattr(found, "element_type", found)))
            if dtype.kind == "f":
                values = rng.normal(size=shape)
            else:
                values = (
                    rng.integers(0, 2, shape)
                    if dtype.kind == "b"
                    else rng.integers(-128, 128, shape)
                )
            inputs.append(np.array(next(sizes) if str(found) == "index" else values).astype(dtype))
    return inputs


def run_upstream(text, inputs):
    """The arrays that `f` returns, and then its buffers as it leaves them."""
    inputs = [each.copy() for each in inputs]
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        function = ir.SymbolTable(module.operation)["f"]
        function.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
        taken, given = function.type.inputs, function.type.results
        arguments = [
            ctypes.pointer(ctypes.pointer(get_ranked_memref_descriptor(x)))
            if isinstance(found, ir.ShapedType)
            else x.ctypes.data_as(ctypes.c_void_p)
            for x, found in zip(inputs, taken, strict=True)
        ]
        like = [np.zeros([1] * x.rank, dtype_of(x.element_type)) for x in given]
        fields = [(f"y{n}", type(get_ranked_memref_descriptor(x))) for n, x in enumerate(like)]
        results = type("Results", (ctypes.Structure,), {"_fields_": fields})()
        _run(_TO_BUFFERS, module)
        for copy in descendants(module.operation, "memref.copy"):  # It would need a library.
            with ir.InsertionPoint(copy):
                linalg.copy(copy.operands[0], outs=[copy.operands[1]])
            copy.erase()
        _run(_TO_LLVM, module)
        engine = ExecutionEngine(module, opt_level=0)
        engine.invoke("f", *[ctypes.pointer(ctypes.pointer(results))] * bool(given), *arguments)
        found = [_array(getattr(results, x)) for x, _ in fields]
        return found + [
            x for x, y in zip(inputs, taken, strict=True) if isinstance(y, ir.MemRefType)
        ]


def _run(passes, module):
    PassManager.parse(" ".join(passes.split())).run(module.operation)


def _array(descriptor):
    if not hasattr(descriptor, "shape"):
        return np.array(np.ctypeslib.as_array(descriptor.aligned, [1])[0])
    return ranked_memref_to_numpy(ctypes.pointer(descriptor)).copy()


def bufferized(text):
    with ir.Context():
        _run(_TO_BUFFERS, module := ir.Module.parse(text))
        return str(module)


def read(text, folder):
    (folder / "f.mlir").write_text(text)
    return read_ir(folder / "f.mlir", None, None, debug=False)


def compiled(text, folder):
    program, platform = read(text, folder)
    return milliner.load(Build("p", folder, Format.HAT_DYNAMIC, platform).run(program)).f
