"""Race programs in upstream MLIR against the same graphs from ONNX.

python benchmarks/upstream.py [--seconds S]
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from timing import race

import milliner
from milliner.tools.cli import main as command

RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    name: str
    mlir: str
    model: onnx.ModelProto
    inputs: list[Any]


def normal(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def tensor(*shape: int | str) -> str:
    return f"tensor<{'x'.join(map(str, shape))}xf32>"


def dense(array: Any) -> str:
    return f'dense<"0x{array.tobytes().hex()}"> : {tensor(*array.shape)}'


def model_of(text: str, **weights: Any) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


def matmul(m: int, n: int, k: int, *, is_open: bool = False, has_weights: bool = False) -> Case:
    rows, b = "?" if is_open else m, normal(k, n)
    x, w, y = tensor(rows, k), tensor(k, n), tensor(rows, n)
    mlir = f"""func.func @f(%a: {x}{f", %b: {w}" * (not has_weights)}) -> {y} {{
      {f"%b = arith.constant {dense(b)}" * has_weights}
      %zero = arith.constant 0.0 : f32
      %first = arith.constant 0 : index
      %rows = tensor.dim %a, %first : {x}
      %empty = tensor.empty({"%rows" * is_open}) : {y}
      %start = linalg.fill ins(%zero : f32) outs(%empty : {y}) -> {y}
      %y = linalg.matmul ins(%a, %b : {x}, {w}) outs(%start : {y}) -> {y}
      return %y : {y}
    }}"""
    rows, second = "rows" if is_open else m, f", float[{k}, {n}] b" * (not has_weights)
    text = f"f (float[{rows}, {k}] a{second}) => (float[{rows}, {n}] y) {{ y = MatMul(a, b) }}"
    name = f"`linalg.matmul`, {m} x {n} x {k}" + ", weights" * has_weights + ", `?` rows" * is_open
    if has_weights:
        return Case(name, mlir, model_of(text, b=b), [normal(m, k)])
    return Case(name, mlir, model_of(text), [normal(m, k), b])


def convolution(side: int, channels: int, filters: int, window: int, *, nhwc: bool) -> Case:
    """TOSA's images have their channels last, and ONNX's first. Both take and give the same."""
    w, b, pad = normal(filters, channels, window, window), normal(filters), window // 2
    x, y, zero = tensor(1, side, side, channels), tensor(1, side, side, filters), tensor(1)
    taken, given = ((1, side, side, n) if nhwc else (1, n, side, side) for n in (channels, filters))
    into, back = ("0, 1, 2, 3",) * 2 if nhwc else ("0, 2, 3, 1", "0, 3, 1, 2")
    kernel, first, last = w.transpose(0, 2, 3, 1), tensor(*taken), tensor(*given)
    mlir = f"""func.func @f(%image: {first}) -> {last} {{
      %w = "tosa.const"() {{values = {dense(kernel)}}} : () -> {tensor(*kernel.shape)}
      %b = "tosa.const"() {{values = {dense(b)}}} : () -> {tensor(filters)}
      %z = "tosa.const"() {{values = dense<0.0> : {zero}}} : () -> {zero}
      %x = tosa.transpose %image {{perms = array<i32: {into}>}} : ({first}) -> {x}
      %c = tosa.conv2d %x, %w, %b, %z, %z {{
        acc_type = f32, dilation = array<i64: 1, 1>, stride = array<i64: 1, 1>,
        pad = array<i64: {pad}, {pad}, {pad}, {pad}>
      }} : ({x}, {tensor(*kernel.shape)}, {tensor(filters)}, {zero}, {zero}) -> {y}
      %r = tosa.clamp %c {{min_val = 0.0 : f32, max_val = 3.40282347E+38 : f32}} : ({y}) -> {y}
      %y = tosa.transpose %r {{perms = array<i32: {back}>}} : ({y}) -> {last}
      return %y : {last}
    }}"""
    into, back = ("0, 3, 1, 2", "0, 2, 3, 1") if nhwc else ("0, 1, 2, 3",) * 2
    text = f"""f (float{list(taken)} image) => (float{list(given)} y) {{
      x = Transpose<perm = [{into}]>(image)
      c = Conv<pads = {[pad] * 4}>(x, w, b)
      r = Relu(c)
      y = Transpose<perm = [{back}]>(r)
    }}"""
    name = f"TOSA, {window}x{window}, {channels} to {filters} channels at {side}x{side}"
    name += ", NHWC" if nhwc else ", NCHW"
    return Case(name, mlir, model_of(text, w=w, b=b), [normal(*taken)])


def cases() -> Iterator[Case]:
    yield matmul(512, 512, 512)
    yield matmul(127, 129, 131)
    yield matmul(128, 1536, 384, has_weights=True)
    yield matmul(128, 1536, 384, has_weights=True, is_open=True)
    yield convolution(56, 64, 64, 3, nhwc=True)
    yield convolution(56, 64, 64, 3, nhwc=False)
    yield convolution(14, 256, 1024, 1, nhwc=True)
    yield convolution(112, 3, 32, 3, nhwc=True)


def built(case: Case, folder: Path) -> dict[str, Any]:
    folder.mkdir()
    (folder / "mlir.mlir").write_text(case.mlir)
    onnx.save(case.model, folder / "f.onnx")
    for file in "mlir.mlir", "f.onnx":
        assert command(["compile", str(folder / file), "-o", str(folder)]) == 0
    return {"MLIR": milliner.load(folder / "mlir.hat"), "ONNX": milliner.load(folder / "f.hat")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=1, help="for each contender and row")
    seconds, rows = parser.parse_args().seconds, []
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(cases()):
            libraries, ratios = built(case, Path(folder) / str(number)), []
            calls = {name: partial(each.f, *case.inputs) for name, each in libraries.items()}
            np.testing.assert_allclose(calls["MLIR"](), calls["ONNX"](), rtol=1e-4, atol=1e-3)
            for threads in 1, 2:
                for each in libraries.values():
                    each.set_num_threads(threads)
                times = race(calls, seconds)
                ratios.append(f"{times['ONNX'] / times['MLIR']:.2f}x")
            rows.append(f"| {case.name} | {' | '.join(ratios)} |")
    print(
        "| Against the same graph from ONNX | 1 thread | 2 threads |",
        "|---|--:|--:|",
        *rows,
        sep="\n",
    )


if __name__ == "__main__":
    main()
