"""The C and CMake examples, on a small model with the interface of MiniLM."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_models import model_of, run_in_onnxruntime
from support.packages import STRICT, run, tool

EXAMPLES = Path(__file__).parents[2] / "examples"
SIZES = "[batch_size, sequence_length]"
ENCODER = f"""
encoder (int64{SIZES} input_ids, int64{SIZES} attention_mask, int64{SIZES} token_type_ids)
    => (float[batch_size, sequence_length, 384] last_hidden_state) {{
  word = Gather(words, input_ids)
  kind = Gather(kinds, token_type_ids)
  x = Add(word, kind)
  keys = Transpose<perm = [0, 2, 1]>(x)
  scores = MatMul(x, keys)
  kept = Cast<to = 1>(attention_mask)
  hidden = Sub(kept, one)
  penalty = Mul(hidden, large)
  row = Unsqueeze(penalty, axes)
  masked = Add(scores, row)
  attention = Softmax<axis = -1>(masked)
  last_hidden_state = MatMul(attention, x)
}}"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    words, kinds = np.split(
        np.random.default_rng(0).standard_normal((112, 384), np.float32) / 20, [110]
    )
    numbers = {"one": np.float32(1), "large": np.float32(1e4), "axes": [1]}
    onnx.save(model_of(ENCODER, words=words, kinds=kinds, **numbers), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def check(program, model):
    for tokens in ([101], [101, 75, 20, 102], [n % 110 for n in range(301)]):
        ids = np.array([tokens])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = run_in_onnxruntime(onnx.load(model), inputs)[0][0].mean(axis=0)
        printed = np.array(run(program, *tokens, cwd=model.parent).stdout.split(), float)
        np.testing.assert_allclose(printed, mean / np.linalg.norm(mean), atol=1e-5)
    refused = run(program, 101, 30000, cwd=model.parent, check=False)
    assert (refused.returncode, refused.stderr) == (1, "a token id is not in the vocabulary\n")


def test_the_c_example_as_its_comment_builds_it(model, tmp_path):
    source = (EXAMPLES / "minilm" / "embed.c").read_text()
    (tmp_path / "embed.c").write_text(source)
    compile_model, compile_c, _ = (
        line.split() for line in re.findall(r"^//     (.*)", source, re.M)
    )
    run(*compile_model, cwd=tmp_path)
    run(tool(compile_c[0]), *compile_c[1:], "-std=c99", *STRICT, cwd=tmp_path)
    check(tmp_path / "embed", model)


def test_the_cmake_example(model, tmp_path):
    run(tool("cmake"), "-S", EXAMPLES / "cmake", "-B", tmp_path / "build", f"-DMODEL={model}")
    run("cmake", "--build", tmp_path / "build", "--parallel", "2")
    check(tmp_path / "build" / "embed", model)
