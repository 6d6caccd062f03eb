"""Files as converters write them, through the command line."""

import numpy as np
import pytest
from support.graphs import normal
from support.upstream import compiled, read

import milliner
from milliner.dialects.es.interpreter import interpret
from milliner.tools.cli import main

W = normal(9, 8)
CONVERTED = f"""
ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
func.func @main(%x: tensor<?x?x?x8xf32> {{tf_saved_model.index_path = ["image"]}})
    -> (tensor<?x?x?x8xf32> {{tf_saved_model.index_path = ["pooled"]}}) {{
  %w = "tosa.const"() {{values = dense_resource<w> : tensor<1x1x9x8xf32>}} : () -> !w
  %z = "tosa.const"() {{values = dense<0.0> : !z}} : () -> !z
  %0 = tosa.sub %x, %w : (!x, !w) -> !x
  %1 = tosa.avg_pool2d %0, %z, %z {{
    acc_type = f32, kernel = array<i64: 2, 1>, pad = array<i64: 0, 0, 0, 0>,
    stride = array<i64: 2, 1>
  }} : (!x, !z, !z) -> !x
  return %1 : !x
}}
{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{W.tobytes().hex()}" }} }} #-}}
"""
ALIASES = "!x = tensor<?x?x?x8xf32>\n!w = tensor<1x1x9x8xf32>\n!z = tensor<1xf32>"


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(ALIASES + CONVERTED)
    return lambda line: (main(["compile", "model.mlir", *line.split()]), capfd.readouterr().err)


def test_a_converted_model_takes_its_names_and_sizes(command):
    assert command("--shape image=batch,4,9,8 --dim batch=1..3") == (0, "")
    function, x = milliner.load("model.hat").model, normal(3, 4, 9, 8)
    wanted = (x - W).reshape(3, 2, 2, 9, 8).mean(2)
    np.testing.assert_allclose(function(image=x), wanted, atol=1e-6)
    with pytest.raises(milliner.MillinerError, match="batch"):
        function(normal(4, 4, 9, 8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "model.mlir:10:8: failed to legalize operation 'tosa.avg_pool2d'"),
        ("--shape image=1x4x9x7", "cannot make 'image' [1, 4, 9, 7]"),
        ("--shape image=1x4x9x8 --shape y=1", "no graph has an input named 'y'; there are: image"),
    ],
)
def test_refusals(command, options, message):
    status, printed = command(options)
    assert status == 1 and message in printed


def test_bfloat16_constants_and_packing(tmp_path):
    text = """func.func @f(%v: f32) -> (tensor<2x2xf32>, tensor<3xf32>) {
      %k = arith.constant dense<[1.0, -2.5, 384.0]> : tensor<3xbf16>
      %x = arith.extf %k : tensor<3xbf16> to tensor<3xf32>
      %e = tensor.empty() : tensor<2x2xf32>
      %p = linalg.pack %x padding_value(%v : f32) inner_dims_pos = [0] inner_tiles = [2]
        into %e : tensor<3xf32> -> tensor<2x2xf32>
      %q = math.absf %p : tensor<2x2xf32>
      %u = linalg.unpack %q inner_dims_pos = [0] inner_tiles = [2]
        into %x : tensor<2x2xf32> -> tensor<3xf32>
      return %p, %u : tensor<2x2xf32>, tensor<3xf32>
    }"""
    packed, unpacked = interpret(read(text, tmp_path)[0], [np.array(7, np.float32)])
    assert (packed.tolist(), unpacked.tolist()) == ([[1, -2.5], [384, 7]], [1, 2.5, 384])


def test_no_input_takes_a_graph_out_of_bounds(tmp_path):
    text = """!t = tensor<?xf32>
    func.func @f(%x: !t, %i: index, %j: index) -> (!t, f32) {
      %v = tensor.extract %x[%i] : !t
      %y = tensor.insert %v into %x[%j] : !t
      return %y, %v : !t, f32
    }"""
    function, x = compiled(text, tmp_path), np.float32([1, 2, 3])
    assert function(x, np.array(2), np.array(0))[0].tolist() == [3, 2, 3]
    for i, j in (3, 0), (-1, 0), (0, 3), (0, -(2**40)):
        with pytest.raises(milliner.CallError, match="out of range"):
            function(x, np.array(i), np.array(j))
