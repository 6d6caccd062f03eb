import numpy as np
import onnx

import milliner
from milliner.tools.cli import main


def test_bench_reports_each_kernel_under_its_node(tmp_path, capsys):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18]>
        square (float[64, 64] x) => (float[64, 64] y) {
            [product] p = MatMul(x, x)
            [weights] y = Softmax(p)
        }
    """)
    onnx.save(model, tmp_path / "square.onnx")
    assert not main(["compile", str(tmp_path / "square.onnx"), "--profile", "-o", str(tmp_path)])
    assert not main(["bench", str(tmp_path / "square.hat"), "--seconds", "0"])
    product, weights, _ = (line.split() for line in capsys.readouterr().out.splitlines()[-3:])
    assert (product[-1], weights[-1]) == ("product", "weights")
    assert float(product[2]) > 0

    library, x = milliner.load(tmp_path / "square.hat"), np.eye(64, dtype=np.float32)
    y, nanoseconds = library.square_profile(x)
    assert np.array_equal(y, library.square(x))
    assert nanoseconds.shape == (2,)
    assert library.square_profile.signature.auxiliary["profile"][0]["flops"] == 2 * 64**3


def test_kernels_in_loops_and_branches_are_listed(tmp_path, capsys):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18]>
        power (float[16, 16] x, int64 n, bool c) => (float[16, 16] y) {
            p = Loop(n, "", x) <body = step (int64 i, bool go, float[16, 16] a)
                => (bool on, float[16, 16] b) { on = Identity(go) [product] b = MatMul(a, x) }>
            y = If(c) <
                then_branch = yes () => (float[16, 16] t) { [taken] t = Softmax(p) },
                else_branch = no () => (float[16, 16] e) { [skipped] e = Tanh(p) }>
        }
    """)
    onnx.save(model, tmp_path / "power.onnx")
    assert not main(["compile", str(tmp_path / "power.onnx"), "--profile", "-o", str(tmp_path)])
    assert not main(["bench", str(tmp_path / "power.hat"), "n=5", "--seconds", "0"])
    printed = capsys.readouterr().out
    assert all(end in printed for end in ("product (5 runs)\n", "taken\n", "skipped (0 runs)\n"))

    twin = milliner.load(tmp_path / "power.hat").power_profile
    _, nanoseconds = twin(np.eye(16, dtype=np.float32), np.array(5), np.array(True))
    sources = [each["source"] for each in twin.signature.auxiliary["profile"]]
    spent = {
        name: sum(nanoseconds[[name in x for x in sources]]) for name in ("product", "skipped")
    }
    assert spent["product"] > spent["skipped"] == 0
