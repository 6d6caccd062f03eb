"""TensorFlow's models, against TensorFlow. `make test-tensorflow` runs these."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support.graphs import listed
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import milliner
from milliner import InputError, UnsupportedError, from_tensorflow
from milliner.pipeline import Pipeline
from milliner.tools.cli import main

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(3, 4)).astype(np.float32)


def network(shape, *stack, dtype="float32"):
    model = keras.Sequential([keras.Input(shape, dtype=dtype, name="x"), *stack])
    model.set_weights([RANDOM.uniform(-1, 1, each.shape) for each in model.get_weights()])
    return model


def assert_agrees(function, model, *inputs):
    wanted = tf.nest.flatten(model(*inputs))
    for found, each in zip(listed(function(*tf.nest.flatten(inputs))), wanted, strict=True):
        np.testing.assert_allclose(found, np.asarray(each), 1e-4, 1e-4, strict=True)


@pytest.fixture(scope="module")
def dense():
    return network((4,), layers.Dense(5, "gelu"), layers.Dropout(0.5), layers.Dense(2))


@pytest.mark.parametrize("name", ["saved", "frozen.pb", "model.keras"])
def test_the_command_compiles_each_kind_of_file(dense, tmp_path, name):
    path = tmp_path / name
    if name == "saved":
        dense.export(path, verbose=False)
    elif name == "frozen.pb":
        function = tf.function(dense).get_concrete_function(tf.TensorSpec((None, 4), name="x"))
        graph = convert_variables_to_constants_v2(function).graph
        path.write_bytes(graph.as_graph_def().SerializeToString())
    else:
        dense.save(path)
    assert not main(["compile", str(path), "--shape", "x=3x4", "-o", str(tmp_path / "out")])
    assert_agrees(milliner.load(tmp_path / "out" / f"{path.stem}.hat")[path.stem], dense, ROWS)


def test_a_function_keeps_its_names():
    shift = tf.Variable([1.0, 2, 3, 4])
    function = tf.function(lambda b, a: {"sum": a + b + shift, "gap": a - b})
    graph = from_tensorflow(function, signature=[tf.TensorSpec((3, 4))] * 2)
    assert [x.name for x in (*graph.inputs, *graph.outputs)] == ["b", "a", "gap", "sum"]
    assert_agrees(graph.evaluate, function, ROWS, ROWS[::-1])


def test_the_inputs_of_a_keras_model_share_their_batch():
    inputs = {name: keras.Input((4,), name=name) for name in "ba"}
    model = keras.Model(inputs, inputs["a"] - 2 * inputs["b"])
    graph = from_tensorflow(model, dims={"batch": 3})
    np.testing.assert_allclose(graph.evaluate(a=ROWS, b=ROWS[::-1]), ROWS - 2 * ROWS[::-1])


@pytest.mark.parametrize("kind", [layers.GRU, layers.LSTM])
def test_a_recurrent_layer_skips_masked_steps(kind):
    embedding = layers.Embedding(9, 3, mask_zero=True)
    model = network(
        (None,), embedding, kind(4, return_sequences=True, return_state=False), dtype="int32"
    )
    ids = np.int32([[1, 2, 3, 4, 5], [6, 7, 0, 0, 0], [0, 8, 0, 1, 0]])
    assert_agrees(milliner.jit(from_tensorflow(model)), model, ids)


def test_channels_last_costs_no_kernel():
    model = network(
        (12, 12, 3),
        layers.Conv2D(16, 3, padding="same", activation="relu"),
        layers.DepthwiseConv2D(3, 2, "same", activation="relu6"),
        layers.Conv2D(16, 1, use_bias=False, activation="hard_swish"),
    )
    graph = from_tensorflow(model, dims={"batch": 1})
    kernels = re.findall(r"call @([a-z]+)", Pipeline().until("es-to-nest").run(graph).text())
    assert kernels == ["pad", "conv", "conv", "conv"]  # The first frames the image, in any layout.
    image = RANDOM.normal(size=(1, 12, 12, 3)).astype(np.float32)
    assert_agrees(milliner.jit(graph), model, image)


def test_a_keras_file_runs_no_lambda(tmp_path):
    network((4,), layers.Lambda(lambda x: x + 1)).save(path := tmp_path / "code.keras")
    with pytest.raises(InputError, match=r"Keras cannot load it.*[Ll]ambda"):
        from_tensorflow(path)


@pytest.mark.parametrize("name", ["damaged.pb", "damaged.keras", "saved_model.pb"])
def test_a_damaged_file_is_named(tmp_path, name):
    (path := tmp_path / name).write_bytes(b"\x0a\x7fnot a model")
    with pytest.raises(InputError, match=name):
        from_tensorflow(path)


def test_what_would_be_wrong_is_refused():
    total, signature = tf.Variable(0.0), [tf.TensorSpec(())]
    with pytest.raises(UnsupportedError, match="changes a variable"):
        from_tensorflow(tf.function(lambda x: total.assign_add(x)), signature=signature)
    with pytest.raises(UnsupportedError, match="Digamma"):
        from_tensorflow(tf.function(lambda x: tf.math.digamma(x)), signature=signature)


def test_transposes_cancel_across_branches():
    y = skip = layers.Conv2D(8, 3, activation="hard_swish")(x := keras.Input((8, 8, 3)))
    gate = layers.Conv2D(8, 1, activation="sigmoid")(
        layers.GlobalAveragePooling2D(keepdims=True)(y)
    )
    y = layers.MaxPool2D()(layers.BatchNormalization()(layers.Conv2D(8, 1)(y * gate)) + skip)
    graph = from_tensorflow(keras.Model(x, layers.Conv2D(4, 1)(y)), dims={"batch": 1})
    text = Pipeline().until("es-fold-into-weights").run(graph).text()
    assert text.count('"es.transpose"') == 2  # Those of the input and the output.
