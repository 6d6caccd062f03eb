"""Compile a small transformer layer, run it, and compare it with NumPy."""

import tempfile
import time
import timeit

import numpy as np

import milliner
from milliner import es

TOKENS, WIDTH, HEADS = 64, 256, 8
random = np.random.default_rng(0)


def dense(x: es.Tensor, outputs: int) -> es.Tensor:
    inputs = x.shape[-1]
    weights = random.standard_normal((inputs, outputs), np.float32) / np.float32(inputs**0.5)
    return x @ weights + random.standard_normal(outputs, np.float32)


def heads(x: es.Tensor) -> es.Tensor:
    return dense(x, WIDTH).reshape(TOKENS, HEADS, -1).transpose(1, 0, 2)


builder = es.GraphBuilder("layer")
x = builder.input("x", shape=(TOKENS, WIDTH), dtype="float32")
attended = es.Attention(heads(x), heads(x), heads(x), scale=(WIDTH / HEADS) ** -0.5)
x = es.LayerNorm(x + dense(attended.transpose(1, 0, 2).reshape(TOKENS, WIDTH), WIDTH))
graph = builder.build(outputs={"y": es.LayerNorm(x + dense(es.Gelu(dense(x, 4 * WIDTH)), WIDTH))})

with tempfile.TemporaryDirectory() as folder:
    start = time.perf_counter()
    package = milliner.Package()
    package.add(graph, base_name="layer")
    package.build("demo", format=milliner.Package.Format.HAT_DYNAMIC, output_dir=folder)
    print(f"compiled a transformer layer in {time.perf_counter() - start:.1f} s")
    layer = milliner.load(f"{folder}/demo.hat").layer

tokens = random.standard_normal((TOKENS, WIDTH), np.float32)
expected = graph.evaluate(tokens)
error = np.abs(layer(tokens) - expected).max() / np.abs(expected).max()
print(f"error against NumPy: {error:.1e} of the largest output")
print(
    f"time: {1e3 * min(timeit.repeat(lambda: layer(tokens), number=1, repeat=200)):.2f} ms a call"
)
raise SystemExit(0 if error < 1e-4 else 1)
