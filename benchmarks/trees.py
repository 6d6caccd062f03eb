"""Ensembles of 300 trees against ONNX Runtime, on 1 row and on 10,000."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxmltools
import skl2onnx
from onnxmltools.convert.common.data_types import FloatTensorType
from peers import onnx_runtime
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from timing import race
from xgboost import XGBClassifier

import milliner

TREES, FEATURES, ROWS = 300, 30, 10_000


def forest(x: np.ndarray, y: np.ndarray) -> onnx.ModelProto:
    fitted = RandomForestClassifier(TREES, random_state=0).fit(x, y)
    return skl2onnx.to_onnx(fitted, x[:1], options={"zipmap": False})


def boosted(x: np.ndarray, y: np.ndarray) -> onnx.ModelProto:
    fitted = XGBClassifier(n_estimators=TREES, max_depth=6, n_jobs=1).fit(x, y)
    return onnxmltools.convert_xgboost(
        fitted, initial_types=[("X", FloatTensorType([None, FEATURES]))]
    )


def compare(path: Path, x: np.ndarray, seconds: float) -> None:
    package = milliner.Package()
    package.add(milliner.from_onnx(path), base_name="predict")
    with tempfile.TemporaryDirectory() as folder:
        package.build(path.stem, output_dir=folder)
        library = milliner.load(Path(folder, f"{path.stem}.hat"))
    for rows, threads in itertools.product((1, ROWS), (1, 2)):
        library.set_num_threads(threads)
        peer = onnx_runtime(path, {}, threads)
        np.testing.assert_array_equal(library.predict(x)[0], peer({"X": x}))
        # Each call takes new rows, or the processor would learn the branches of one.
        batches = itertools.cycle(np.split(x, ROWS // rows))
        contenders = {
            "ours": lambda batches=batches: library.predict(next(batches)),
            "peer": lambda batches=batches, peer=peer: peer({"X": next(batches)}),
        }
        ours, theirs = (1e6 * each for each in race(contenders, seconds).values())
        cells = path.stem, f"{rows:,}", threads, f"{ours:,.1f}", f"{theirs:,.1f}"
        print("|", " | ".join(map(str, cells)), f"| {theirs / ours:.1f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the trained models are kept")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each contender and case")
    options = parser.parse_args()
    x, y = make_classification(ROWS + 5000, FEATURES, n_informative=15, flip_y=0.05, random_state=0)
    x = x.astype(np.float32)
    options.folder.mkdir(parents=True, exist_ok=True)
    print("| Model | Rows | Threads | Milliner, µs | ONNX Runtime, µs | Speed-up |")
    print("|---|---|---|---|---|---|")
    for train in forest, boosted:
        if not (path := options.folder / f"{train.__name__}.onnx").exists():
            onnx.save(train(x[ROWS:], y[ROWS:]), path)
        compare(path, x[:ROWS], options.seconds)


if __name__ == "__main__":
    main()
