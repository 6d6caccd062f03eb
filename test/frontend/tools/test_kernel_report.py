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
