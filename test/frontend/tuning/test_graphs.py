"""Tuning a graph's kernels, from Python and with `milliner compile`."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from support.onnx_models import model_of
from support.tuning import Rigged, retimed

import milliner as acc
from milliner import es
from milliner.tools.cli import main
from milliner.tuning.record import Outcome

MODEL = """
m (float[48, 40] x, float[40, 64] w, int64[3] rows) => (float[48, 64] y, float[3, 40] z) {
  y = MatMul(x, w)
  z = Gather(x, rows)
}"""
X, W = (np.random.default_rng(0).random(shape, np.float32) for shape in ((48, 40), (40, 512)))


def test_the_record_of_a_model_is_reused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(model_of(MODEL), "m.onnx")

    def build(options, status=0):
        assert main(["compile", "m.onnx", *options.split()]) == status
        return capsys.readouterr()[status]

    assert "Wrote out/m.tuning.json" in build("--tune 0.1 --threads 3 -o out")
    record = json.loads(Path("out/m.tuning.json").read_text())
    (entry,) = record["entries"]
    assert entry["kernel"].startswith("matmul_")  # The slower kernel.
    assert {each["status"] for each in entry["candidates"].values()} == {"ok"}

    entry |= {"best": {"chunk": 8, "no_such_knob": 3}, "cpu": "another"}
    Path("edited.json").write_text(text := json.dumps(record))
    assert "1 of 2 kernels, on 3 thread(s)" in build("--tuning edited.json --format mlir -o tuned")
    assert Path("edited.json").read_text() == text
    assert "has none of these" in build("--tuning edited.json --threads 1 --format mlir -o auto")
    tuned, auto = (
        next(Path(f).rglob("*nest-autoschedule*")).read_text() for f in ("tuned", "auto")
    )
    assert re.findall(r"by = \d+", tuned) != re.findall(r"by = \d+", auto)
    y, _ = acc.load("tuned/m.hat").m(X, w := W[:, :64].copy(), np.arange(3))
    np.testing.assert_allclose(y, X @ w, 1e-5)

    np.save("rows.npy", np.array([0, 1, 99]))
    assert "is out of range" in build("--tune 1 --input rows=rows.npy", 1)
    assert "NAME=FILE.npy" in build("--tune 1 --input rows.npy", 1)
    assert "absent.json: cannot read it" in build("--tuning absent.json", 1)
    assert "--threads is for" in build("--threads 1", 1)


def test_a_kernel_keeps_its_gain_only_if_the_whole_model_shows_it(tmp_path, request):
    builder = es.GraphBuilder("dense-1.0")  # As a file may be named.
    graph = builder.build({"y": es.Relu(builder.input("x", X.shape, "float32") @ W)})
    seconds, record = defaultdict(lambda: 1e-3 if seconds else 2e-3), tmp_path / "record.json"

    executor = Rigged(None)
    request.addfinalizer(executor.shutdown)

    def tune(whole_model):
        def change(answer, _):
            if not isinstance(answer.value, list) or len(answer.value) == 1:
                return retimed(answer, seconds.__getitem__)
            if whole_model is None:
                return replace(answer, status=Outcome.WRONG, reason="y differs")
            pairs = zip(answer.value, (1, whole_model), strict=True)
            timed = [p._replace(seconds=t, kernels=dict.fromkeys(p.kernels, t)) for p, t in pairs]
            return replace(answer, value=timed)

        executor.change = change
        return acc.tune(graph, budget=0.1, record=record, executor=executor)

    while len(seconds) < 2:
        result = tune(whole_model=1.1)
    assert "the whole model is no faster" in result.summary
    assert "dropped: wrong: y differs" in tune(whole_model=None).summary
    assert str(acc.tune(graph, budget=0, record=record).best) == str(result.best) == str(graph)

    result = tune(whole_model=0.5)
    assert result.speedup == 2
    assert str(acc.tune(graph, budget=0, record=record).best) == str(result.best) != str(graph)
    np.testing.assert_allclose(acc.jit(result.best)(X), X @ W, 1e-5)
