"""Files, sizes and graph structure, and the errors for each."""

import re

import numpy as np
import onnx
import pytest
from support.graphs import normal, op_counts
from support.onnx_models import model_of

from milliner import InputError, UnsupportedError, from_onnx
from milliner.onnx import importer
from milliner.onnx.operators import CONVERTERS

WEIGHTS = normal(3, 40)


def dense():
    text = (
        "g (float[batch,3] x, float[batch,?] r) => (float[] y) { t = MatMul(x, w) y = Add(t, r) }"
    )
    return model_of(text, w=WEIGHTS)


def refused(model, message, error=InputError, **options):
    with pytest.raises(error, match=re.escape(message)) as raised:
        from_onnx(model, **options)
    return raised.value


def test_a_file_gives_the_graph_its_name(tmp_path):
    onnx.save(dense(), tmp_path / "net.onnx")
    graph = from_onnx(str(tmp_path / "net.onnx"), shapes={"r": (2, 1)})
    assert repr(graph) == "<Graph net(x: float32[2, 3], r: float32[2, 1]) -> (y: float32[2, 40])>"


def test_a_missing_file(tmp_path):
    refused(tmp_path / "no.onnx", "no.onnx: cannot read it: No such file")
    refused(tmp_path, "cannot read it: Is a directory")


def test_a_file_cut_anywhere(tmp_path):
    model = dense()
    del model.opset_import[1:]
    data, path = model.SerializeToString(), tmp_path / "cut.onnx"
    for size in range(len(data)):
        path.write_bytes(data[:size])
        error = refused(path, "is truncated" if size else "is empty", shapes={"r": (2, 1)})
        assert error.where == str(path)


def test_a_name_that_is_not_text(tmp_path):
    (tmp_path / "net.onnx").write_bytes(dense().SerializeToString().replace(b"Add", b"A\xffd"))
    refused(tmp_path / "net.onnx", "is not UTF-8", shapes={"r": (2, 1)})


def test_a_pointer_in_place_of_the_file(tmp_path):
    (tmp_path / "net.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    refused(tmp_path / "net.onnx", "git lfs pull")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"bach": 1}}, "no input has a size named 'bach'; the model has 'batch'"),
        ({"dims": {"batch": -1}}, "must be a whole number, 0 or more"),
        ({"shapes": {"w": (3, 40)}}, "no input is named 'w'; the model has 'x', 'r'"),
        ({"shapes": {"x": (2, 4)}}, "contradicts the model, which declares [batch, 3]"),
        ({"shapes": {"x": (3,)}}, "contradicts the model"),
        ({"shapes": {"r": (2, -1)}}, "negative size"),
        ({"shapes": {"r": (2, 1)}, "dims": {"batch": 4}}, "makes 'batch' 2, but it is 4 already"),
        ({"shapes": {"r": (2, 7)}}, "node 'Add_1': Add: the shapes [2, 40] and [2, 7] do not"),
    ],
)
def test_sizes_that_do_not_fit(options, message):
    refused(dense(), message, **options)


def test_all_unsupported_nodes_are_listed_at_once():
    model = model_of("""g (float[2,2] x, int64[1] size) => (float[] y) {
        [first] a = ImageDecoder(x)
        b = Relu(a)
        [second] c = local.Undeclared(b)
        [third] d = ReduceSum(x, size)
        [fourth] e = Cast<to=8>(x)
        [fifth] y = ImageDecoder(d)
    }""")
    assert str(refused(model, "cannot compile", UnsupportedError)).splitlines()[1:] == [
        "  2 nodes, such as 'first' (ImageDecoder): the operator is not supported",
        "  node 'second' (local.Undeclared): the operator is not supported",
        "  node 'third' (ReduceSum): input 1 must be known at compile time, but depends on 'size'",
        "  node 'fourth' (Cast): elements of type string are not supported",
        "  set --constant size=VALUE (numbers such as 1,2,3, or a .npy file), "
        "or constants={'size': VALUE}",
    ]


def test_a_refusal_names_the_operators_that_the_user_wrote(monkeypatch):
    for name in "DynamicQuantizeLinear", "QuantizeLinear", "DequantizeLinear":
        monkeypatch.delitem(CONVERTERS, name)
    layers = "".join(
        f"[q{n}] q{n}, s{n}, z{n} = DynamicQuantizeLinear(x{n})"
        f"[d{n}] x{n + 1} = DequantizeLinear(q{n}, s{n}, z{n})"
        for n in range(300)
    )
    model = model_of(f"""g (float[2] x0, bool c) => (float[] y) {{ {layers}
        y = If(c) <then_branch = a () => (float[] a) {{ a = Neg(x300) }},
                   else_branch = b () => (float[] b) {{ b = Neg(x299) }}> }}""")
    assert str(refused(model, "cannot compile", UnsupportedError)).splitlines()[1:] == [
        "  300 nodes, such as 'q0' (DynamicQuantizeLinear): "
        "ONNX defines it with QuantizeLinear: the operator is not supported",
        "  300 nodes, such as 'd0' (DequantizeLinear): the operator is not supported",
    ]


def test_names_that_look_like_numbers():
    model = model_of("g (float[a,3,b,c] x) => (float[] y) { y = Neg(x) }")
    for axis in 0, 2, 3:
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = str(axis)
    for options in {"shapes": {"x": (1, 3, 8, 8)}}, {"dims": {"0": 1, "2": 8, "3": 8}}:
        assert from_onnx(model, **options).inputs[0].shape == (1, 3, 8, 8)
    refused(model, "declares ['0', 3, '2', '3']", shapes={"x": (1, 4, 8, 8)})


def with_input(declared):
    return model_of(f"g ({declared} c, float[n] x) => (float[] y) {{ y = Identity(c) }}")


@pytest.mark.parametrize(
    ("declared", "given", "wanted"),
    [
        ("int64[1]", 3, np.array([3])),
        ("int32", [3], np.array(3, "int32")),
        ("bool[1]", 0, np.array([False])),
        ("double[1,?]", [0.1, 2], np.array([[0.1, 2]])),
        ("uint8[2,2]", [1, 2, 3, 4], np.array([[1, 2], [3, 4]], "uint8")),
        ("float[n,?]", np.ones((2, 3)), np.ones((2, 3), "float32")),
    ],
)
def test_a_constant_takes_its_inputs_type_and_shape(declared, given, wanted):
    graph = from_onnx(with_input(declared), dims={"n": 2}, constants={"c": given})
    np.testing.assert_array_equal(graph.evaluate(x=normal(2)), wanted, strict=True)


def test_a_constant_sets_sizes_and_overrides_an_initializer():
    model = model_of("g (float[n] x, float[n] w) => (float[] y) { y = Add(x, w) }", w=normal(3))
    graph = from_onnx(model, constants={"w": [1, 2]})
    assert graph.evaluate(np.ones(2, "f4")).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("declared", "constants", "message"),
    [
        ("int64[1]", {"d": 1}, "no input is named 'd'; the model has 'c', 'x'"),
        ("int64[1]", {"c": 1.5}, "the input 'c': 1.5 is not a value of int64"),
        ("uint8[1]", {"c": -1}, "-1 is not a value of uint8"),
        ("float16[1]", {"c": 1e9}, "too large for float16"),
        ("int64[2]", {"c": [1, 2, 3]}, "its shape must be [2], not [3]"),
        ("int64[2]", {"c": "12"}, "expected a tensor, an array or a number"),
    ],
)
def test_constants_that_do_not_fit(declared, constants, message):
    refused(with_input(declared), message, dims={"n": 2}, constants=constants)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Neg(y) y = Add(a, x)", "the graph has a cycle"),
        ("y = Neg(z)", "node 'Neg_0': nothing makes the value 'z'"),
        ("y = Neg(x) y = Abs(x)", "more than one node makes 'y'"),
        ("y = Neg(x, x)", "cannot take 2 inputs"),
        ("y = Softmax<axes=[0]>(x)", "has no attribute 'axes'"),
        ("y = Softmax<axis=0.5>(x)", "must be of type INT"),
        ("y = Concat(x)", "the attribute 'axis' is missing"),
        ("y = Cast<to=999>(x)", "999 is not an ONNX element type"),
    ],
)
def test_malformed_graphs(body, message):
    refused(model_of(f"g (float[2] x) => (float[2] y) {{ {body} }}"), message)


def test_a_recursive_function():
    text = """g (float[2] x) => (float[2] y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F (a) => (b) { b = local.F(a) }"""
    refused(model_of(text), "is one recursive?")


def test_an_attribute_is_never_dropped(monkeypatch):
    monkeypatch.setitem(CONVERTERS, "Elu", lambda node: node[0])
    model = model_of("g (float[2] x) => (float[] y) { y = Elu<alpha=2.0>(x) }")
    refused(model, "the attribute 'alpha' is not supported", UnsupportedError)


def test_an_opset_from_the_future():
    refused(model_of("g (float x) => (float y) { y = Neg(x) }", 999), "opset 999", UnsupportedError)


def test_nodes_out_of_order_and_outputs_that_alias():
    text = (
        "g (float x, float w) => (float y, float x, float w, float y) { y = Neg(t) t = Add(x, w) }"
    )
    graph = from_onnx(model_of(text, w=np.float32(2)))
    assert [each.name for each in graph.outputs] == ["y", "x_out", "w", "y_out"]
    assert graph.evaluate(np.float32(1)) == (-3, 1, 2, -3)


def test_shape_arithmetic_leaves_no_ops():
    text = """g (float[N,6] x) => (float[] y) {
        size = Shape(x)   half = Div(size, by)   shape = Concat<axis=0>(half, by)
        [fold] y = Reshape(x, shape)
    }"""
    graph = from_onnx(model_of(text, by=np.array([1, 2])), dims={"N": 4})
    assert (op_counts(graph), graph.outputs[0].shape) == ({"reshape": 1}, (4, 3, 1, 2))
    assert 'loc("fold")' in graph.program.text(locations=True)


def test_weights_of_the_wrong_length():
    model = dense()
    model.graph.initializer[0].raw_data = b"short"
    refused(model, "the data of tensor 'w' is not a float32 [3, 40]", shapes={"r": (1, 1)})


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model" / "net.onnx"
    path.parent.mkdir()
    onnx.save(dense(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def test_external_data(external):
    x = normal(1, 3)
    found = from_onnx(external, shapes={"r": (1, 1)}).evaluate(x, np.zeros((1, 1), "f4"))
    np.testing.assert_allclose(found, x @ WEIGHTS, atol=1e-6)


def test_external_data_in_a_download_cache(external, tmp_path):
    for name in "net.onnx", "w.bin":
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / name).symlink_to(external.parent / name)
    assert op_counts(from_onnx(tmp_path / "snapshot" / "net.onnx", shapes={"r": (1, 1)}))["matmul"]


def test_external_data_that_is_damaged(external):
    options, data = {"shapes": {"r": (1, 1)}}, external.parent / "w.bin"
    refused(onnx.load(external, load_external_data=False), "pass the model's path", **options)
    data.write_bytes(data.read_bytes()[:-1])
    refused(external, "in 'w.bin', is truncated", **options)
    data.unlink()
    refused(external, "in 'w.bin', is missing", **options)


@pytest.mark.parametrize("location", ["../w.bin", "{outside}", "link.bin"])
def test_external_data_stays_in_the_folder(external, tmp_path, location):
    outside = (external.parent / "w.bin").rename(tmp_path / "w.bin")
    (external.parent / "link.bin").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(outside=outside)
    external.write_bytes(model.SerializeToString())
    refused(external, "lies outside the model's folder", shapes={"r": (1, 1)})


def test_a_shape_that_comes_from_a_vast_tensor():
    model = model_of(
        """g (float[1] x) => (float[] y) {
            ones = ConstantOfShape<value=int64[1] {1}>(vast)
            twos = Add(ones, ones)  size = ReduceMin(twos)  y = Expand(x, size) }""",
        vast=[2**39],
    )
    assert repr(from_onnx(model).outputs[0].shape) == "(shape,)"  # It is left to the call.


def test_functions_that_multiply(monkeypatch):
    monkeypatch.setattr(importer, "MAX_NODES", 500)
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    functions = [
        f"{header} f{n} (x) => (y) {{ t = local.f{n + 1}(x) y = local.f{n + 1}(t) }}"
        for n in range(40)
    ]
    functions.append(f"{header} f40 (x) => (y) {{ y = Neg(x) }}")
    model = model_of("g (float[1] x) => (float[] y) { y = local.f0(x) }" + "\n".join(functions))
    refused(model, "more than the limit of 500 nodes")
