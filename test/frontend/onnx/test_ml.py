"""The domain `ai.onnx.ml`, against ONNX Runtime."""

import itertools
import shutil
import subprocess
import tomllib

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.graphs import listed
from support.onnx_models import run_in_onnxruntime

import milliner
from milliner import InputError, UnsupportedError

ML = "ai.onnx.ml"
MODES = [f"BRANCH_{x}" for x in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
EDGES = np.float32([-np.inf, -2, -0.0, 0, 1e-45, 1, 2, np.inf, np.nan])
RANDOM = np.random.default_rng(0)
AWKWARD, PLAIN = RANDOM.choice(EDGES, (300, 4)), RANDOM.normal(size=(37, 4)).astype(np.float32)
WHOLE = RANDOM.integers(-1, 4, (9, 4))


def model_with(nodes, x, outputs, opset=3, **weights):
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("x", kind, ["rows", *x.shape[1:]])],
        list(map(helper.make_empty_tensor_value_info, outputs)),
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(ML, opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def case(op_type, x, opset=3, **attributes):
    outputs = ["label", "y"] if "Classifier" in op_type else ["y"]
    node = helper.make_node(op_type, ["x"], outputs, domain=ML, **attributes)
    return model_with([node], x, outputs, opset), x


def normal(count):
    return RANDOM.normal(size=count).tolist()


def named_trees(prefix, targets_of, trees=11, weight=RANDOM.normal):
    """Lopsided trees with every mode. `targets_of` gives the targets of a tree's leaves."""
    nodes, leaves = [], []

    def grow(tree, numbers, depth):
        own = next(numbers)
        nodes.append(node := [tree, own, 0, "LEAF", 0.0, 0, 0, 0])
        if depth and (own == 0 < tree or RANDOM.random() < 0.7):
            mode = str(RANDOM.choice(MODES))
            takes_nan = int(mode == "BRANCH_NEQ" or RANDOM.random() < 0.5)
            children = [grow(tree, numbers, depth - 1) for _ in range(2)]
            node[2:] = (
                int(RANDOM.integers(4)),
                mode,
                float(RANDOM.choice(EDGES)),
                takes_nan,
                *children,
            )
        else:
            leaves.extend((tree, own, target, weight()) for target in targets_of(tree))
        return own

    for tree in range(trees):
        grow(tree, itertools.count(), 6 * bool(tree))
    names = (
        "treeids nodeids featureids modes values missing_value_tracks_true truenodeids falsenodeids"
    )
    return {
        **{f"nodes_{x}": y for x, y in zip(names.split(), zip(*nodes, strict=True), strict=True)},
        **{
            f"{prefix}_{x}": y
            for x, y in zip(
                ("treeids", "nodeids", "ids", "weights"), zip(*leaves, strict=True), strict=True
            )
        },
    }


def regressor(targets_of, targets=3, x=AWKWARD, **more):
    attributes = named_trees("target", targets_of) | more
    return case("TreeEnsembleRegressor", x, n_targets=targets, **attributes)


def classifier(targets_of, labels, weight=RANDOM.normal, x=AWKWARD, **more):
    trees = named_trees("class", targets_of, weight=weight)
    return case("TreeEnsembleClassifier", x, classlabels_int64s=labels, **trees, **more)


def sets(dtype):
    def floats(*values):
        return numpy_helper.from_array(np.array(values, dtype))

    return case(
        "TreeEnsemble", AWKWARD.astype(dtype), 5, n_targets=2, tree_roots=[0, 3],
        nodes_modes=numpy_helper.from_array(np.uint8([0, 6, 6, 3])),
        nodes_featureids=[0, 1, 2, 3], nodes_splits=floats(1, 0, 0, 1 - 1e-12),
        nodes_truenodeids=[1, 0, 2, 4], nodes_trueleafs=[0, 1, 1, 1],
        nodes_falsenodeids=[2, 1, 3, 5], nodes_falseleafs=[0, 1, 1, 1],
        nodes_missing_value_tracks_true=[1, 0, 1, 0],
        membership_values=floats(1, 2, np.nan, -2, np.nan),
        leaf_targetids=[0, 1, 0, 1, 1, 1], leaf_weights=floats(1, 2, 4, 8, 16, 32),
    )  # fmt: skip


def svc(classes, kernel, has_chances=False):
    pairs = classes * (classes - 1) // 2
    chances = {"prob_a": normal(pairs), "prob_b": normal(pairs)} if has_chances else {}
    return case(
        "SVMClassifier", PLAIN, classlabels_ints=range(5, 5 + classes), kernel_type=kernel,
        kernel_params=[0.3, 0.5, 3.0], vectors_per_class=[3] + [2] * (classes - 1),
        rho=normal(pairs), support_vectors=normal(4 * (2 * classes + 1)),
        coefficients=normal((classes - 1) * (2 * classes + 1)), **chances,
    )  # fmt: skip


CASES = {
    "sum": regressor(lambda _: [0], 1, base_values=[0.5]),
    "mean": regressor(lambda _: range(3), aggregate_function="AVERAGE", base_values=normal(3)),
    "min": regressor(lambda tree: [tree % 2], aggregate_function="MIN"),
    "max": regressor(lambda _: [0, 2], aggregate_function="MAX"),
    "integers": classifier(lambda _: range(3), [0, 1, 2], x=WHOLE),
    "softmax_zero": regressor(lambda _: [0, 2], post_transform="SOFTMAX_ZERO"),
    "forest": classifier(lambda _: range(3), [7, 3, 5]),
    "boosted": classifier(
        lambda n: [n % 3], [0, 1, 2], post_transform="SOFTMAX", base_values=normal(3)
    ),
    "binary_forest": classifier(lambda _: [0], [0, 1], lambda: RANDOM.random() / 11),
    "binary_margin": classifier(lambda _: [0], [0, 1]),
    "binary_boosted": classifier(
        lambda _: [0], [4, 9], post_transform="LOGISTIC", base_values=[0.2]
    ),
    "sets": sets(np.float32),
    "sets_of_doubles": sets(np.float64),
    "linear": case(
        "LinearRegressor", PLAIN, targets=2, coefficients=normal(8), intercepts=normal(2)
    ),
    "probit": case(
        "LinearRegressor",
        PLAIN,
        coefficients=[0.1, 0, 0, 0.0],
        intercepts=[0.5],
        post_transform="PROBIT",
    ),
    "logistic": case(
        "LinearClassifier",
        PLAIN,
        coefficients=normal(12),
        intercepts=normal(3),
        classlabels_ints=[3, 1, 2],
        post_transform="LOGISTIC",
    ),
    "svc_binary": svc(2, "POLY"),
    "svc_votes": svc(4, "SIGMOID"),
    "svc_chances": svc(3, "RBF", True),
    "one_class": case(
        "SVMRegressor",
        PLAIN,
        n_supports=3,
        support_vectors=normal(12),
        coefficients=normal(3),
        rho=[0.1],
        kernel_params=[0.0, 0, 0],
        one_class=1,
    ),
    "scaler": case("Scaler", PLAIN, offset=normal(4), scale=normal(4)),
    "imputer": case(
        "Imputer", AWKWARD, imputed_value_floats=normal(4), replaced_value_float=np.nan
    ),
    **{x: case("Normalizer", PLAIN * (PLAIN[:, :1] > 0), norm=x) for x in ("MAX", "L1", "L2")},
    "binarizer": case("Binarizer", PLAIN, threshold=0.3),
    "one_hot": case("OneHotEncoder", WHOLE, cats_int64s=[2, 0, 3]),
    "encoder": case(
        "LabelEncoder", AWKWARD, 4, keys_floats=[1, np.nan, 0.0], values_int64s=[5, 6, 7]
    ),
    "vectorizer": case("FeatureVectorizer", WHOLE, inputdimensions=[6]),
}
COMPILED = "sum", "min", "forest", "boosted", "sets_of_doubles", "svc_chances"


def assert_agrees(function, model, x):
    for found, wanted in zip(listed(function(x)), run_in_onnxruntime(model, {"x": x}), strict=True):
        np.testing.assert_allclose(found, wanted, 1e-4, 2e-5, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name):
    assert_agrees(milliner.from_onnx(CASES[name][0]).evaluate, *CASES[name])


def test_compiled_models_take_any_number_of_rows(tmp_path):
    package = milliner.Package()
    for name in COMPILED:
        package.add(milliner.from_onnx(CASES[name][0]), base_name=f"run_{name}")
    package.build("models", output_dir=tmp_path)
    library = milliner.load(tmp_path / "models.hat")
    for name in COMPILED:
        (model, x), function = CASES[name], library[f"run_{name}"]
        assert not len(listed(function(x[:0]))[0])
        for rows in (1, 256, 300):
            assert_agrees(function, model, x[:rows])


@pytest.mark.parametrize("is_plain", [True, False])
def test_labels_are_in_the_header(tmp_path, is_plain):
    texts = ["cat", "''' /* größe?", "" if is_plain else '"""); \\ ??/ \n*/']
    model, x = case(
        "LinearClassifier",
        PLAIN,
        coefficients=normal(12),
        intercepts=normal(3),
        classlabels_strings=texts,
    )
    model.graph.node.append(
        helper.make_node("ZipMap", ["y"], ["z"], domain=ML, classlabels_strings=texts)
    )
    model.graph.output[1].name = "z"
    graph, (labels, maps) = milliner.from_onnx(model), run_in_onnxruntime(model, {"x": x})
    indices, scores = graph.evaluate(x)
    assert [graph.labels["label"][at] for at in indices] == list(labels)
    np.testing.assert_allclose(
        scores, [[row[x] for x in graph.labels["z"]] for row in maps], atol=1e-5
    )
    (package := milliner.Package()).add(graph, base_name="classify")
    package.build("model", output_dir=tmp_path)
    (entry, *_) = tomllib.loads((tmp_path / "model.hat").read_text())["functions"].values()
    assert entry["auxiliary"]["milliner"]["labels"] == {"label": texts, "z": texts}
    if not is_plain:
        assert "_LABELS" not in (tmp_path / "model.hat").read_text()
        return
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #define MILLINER_NO_ALIASES
        #include "model.hat"
        const char *labels[] = classify_label_LABELS;
        int main(void) { printf("%s|%s|%s", labels[0], labels[1], labels[2]); }
    """)
    subprocess.run(["cc", "-std=c11", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "main").decode() == "|".join(texts)


def test_strings_may_be_chosen_but_are_no_numbers():
    names = np.array(["a", "b", "a", "c"], object)
    choose = helper.make_node("ArrayFeatureExtractor", ["names", "x"], ["y"], domain=ML)
    graph = milliner.from_onnx(model_with([choose], x := np.int64([3, 2, 1]), ["y"], names=names))
    assert [graph.labels["y"][at] for at in graph.evaluate(x)[0]] == ["c", "a", "b"]
    cast = helper.make_node("Cast", ["y"], ["z"], to=onnx.TensorProto.INT64)
    with pytest.raises(UnsupportedError, match="only as the labels of an output"):
        milliner.from_onnx(model_with([choose, cast], x, ["z"], names=names))


def test_an_unknown_category_can_fail_the_call():
    model, x = case("OneHotEncoder", WHOLE, cats_int64s=[0, 1, 2, 3], zeros=0)
    assert_agrees((graph := milliner.from_onnx(model)).evaluate, model, abs(x))
    with pytest.raises(milliner.MillinerError, match="out of range"):
        graph.evaluate(x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "leads back to one of its own nodes"),
        ({"nodes_truenodeids": [7, 0, 0]}, "not in the tree"),
        ({"nodes_nodeids": [0, 1, 1]}, "have one number"),
        ({"nodes_featureids": [4, 0, 0]}, "feature's number is not below 4"),
        ({"nodes_featureids": [0]}, "has 1 numbers, not 3"),
        ({"nodes_modes": ["NEAR", "LEAF", "LEAF"]}, "must name a comparison"),
        ({"target_ids": [0, -1]}, "target's number is not below 1"),
        ({"base_values": [1.0, 2.0]}, "has 2 numbers, for 1 scores"),
    ],
)
def test_damaged_trees_are_refused(change, message):
    stump = {
        "nodes_treeids": [0, 0, 0], "nodes_nodeids": [0, 1, 2], "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"], "nodes_values": [0.0, 0, 0],
        "nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0], "target_treeids": [0, 0],
        "target_nodeids": [1, 2], "target_ids": [0, 0], "target_weights": [1.0, 2.0],
    }  # fmt: skip
    with pytest.raises(InputError, match=message):
        milliner.from_onnx(case("TreeEnsembleRegressor", PLAIN, n_targets=1, **stump | change)[0])
