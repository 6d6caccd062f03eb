"""ONNX Runtime's operators for transformers, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from support.graphs import normal
from support.grouped_decoders import DEPTH, FORMS, PLACES, SHARED, STATE, conversation, decoder
from support.onnx_models import model_of, run_in_onnxruntime

import milliner

# The prompts of a batch, and the tokens of each later call.
TALKS = [([5], [1, 1, 30, 1]), ([9, 2, 5], [1, 1, 1]), ([1], [1, 2]), ([83], [1])]


def check(logits, inputs, expected):
    is_real = inputs["attention_mask"][:, -expected.shape[1] :] == 1
    np.testing.assert_allclose(logits[is_real], expected[is_real], rtol=1e-4, atol=1e-4)


def talk_without_state(function, model):
    for prompts, steps in TALKS:
        past = [np.zeros((len(prompts), SHARED, 0, DEPTH), np.float32)] * 2
        for inputs, expected in conversation(model, prompts, steps):
            logits, *past = function(*inputs.values(), *past)
            check(logits, inputs, expected)


@pytest.fixture(scope="module")
def stateful():
    return milliner.jit(milliner.from_onnx(decoder(), state=STATE))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_means_what_onnx_runtime_computes(form):
    talk_without_state(milliner.from_onnx(model := decoder(form)).evaluate, model)


def test_a_decoder_compiles_as_a_plain_function():
    talk_without_state(milliner.jit(milliner.from_onnx(model := decoder("capped"))), model)


@pytest.mark.parametrize(("prompts", "steps"), TALKS)
def test_a_decoder_keeps_its_cache_in_place(stateful, prompts, steps):
    state = stateful.new_state(len(prompts), 100)
    for inputs, expected in conversation(decoder(), prompts, steps):
        check(stateful(state, **inputs), inputs, expected)
    state.rewind(state.length - steps[-1])  # Only a state that is appended to can.
    check(stateful(state, **inputs), inputs, expected)


def test_a_call_that_fails_leaves_the_cache_alone(stateful):
    state = stateful.new_state(2, 20)
    (first, _), (second, expected) = conversation(decoder(), [6, 3], [1])
    stateful(state, **first)
    before, mask = state.arrays(), second["attention_mask"]
    earlier = np.where(np.arange(7) < 2, mask, 0)  # These rows would overwrite a real key.
    mistakes = [
        (second["input_ids"] + 99, earlier),
        (second["input_ids"], mask * 0),
        (second["input_ids"], mask * 3),
        (second["input_ids"], mask * PLACES),
        (second["input_ids"], mask[:, 1:]),
    ]
    for ids, wrong in mistakes:
        with pytest.raises((milliner.CallError, milliner.InputError)):
            stateful(state, ids, wrong)
        np.testing.assert_equal(state.arrays(), before)
    check(stateful(state, **second), second, expected)


LAYERS = """layers (float[2, 3, 16] x, float[2, 3, 16] s, float[2, 2, 3, 8] h, int64[2, 3] at) => (
  float[] a, float[] b, float[] c, float[] d, float[] e, float[] f, float[] g, float[] i,
  float[] j, float[] k, float[] l, float[] m
) {
  a = SimplifiedLayerNormalization<axis = -1, epsilon = 0.1>(x, gain)
  b, "", "", c = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.2>(x, s, gain, bias)
  d, "", "", e = com.microsoft.SkipLayerNormalization(x, s, gain, bias, gain)
  f = com.microsoft.Gelu(x) g = com.microsoft.BiasGelu(x, bias) i = com.microsoft.FastGelu(x, bias)
  j = com.microsoft.QuickGelu<alpha = 1.5>(x)
  k = com.microsoft.RotaryEmbedding<interleaved = 1>(h, at, cos, sin)
  l = com.microsoft.RotaryEmbedding(x, first, cos, sin)
  m = com.microsoft.RotaryEmbedding<num_heads = 1, rotary_embedding_dim = 8>(x, at, cos, sin)
}"""


def test_norms_activations_and_rotations():
    shapes = {"gain": (16,), "bias": (16,), "cos": (9, 4), "sin": (9, 4)}
    weights = {name: normal(*x, seed=seed) for seed, (name, x) in enumerate(shapes.items())}
    model = model_of(LAYERS, first=[4], **weights)
    inputs = {"x": normal(2, 3, 16), "s": normal(2, 3, 16, seed=9), "h": normal(2, 2, 3, 8)}
    inputs["at"] = np.array([[0, 8, 3], [2, 2, 1]])
    found = milliner.from_onnx(model).evaluate(**inputs)
    for ours, theirs in zip(found, run_in_onnxruntime(model, inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("kv_num_heads", 4, "must be a multiple of kv_num_heads=4"),
        ("num_heads", 8, "320 columns of a packed 'query' do not make 12 heads"),
        ("local_window_size", 0, "'local_window_size' cannot be 0"),
        ("smooth_softmax", 1, "smooth_softmax=1 is not supported"),
        ("causal", 0, "'causal' is not supported"),
    ],
)
def test_attributes_that_do_not_fit_are_refused(name, value, message):
    model = decoder()
    node = next(each for each in model.graph.node if each.op_type == "GroupQueryAttention")
    kept = [each for each in node.attribute if each.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, onnx.helper.make_attribute(name, value)])
    with pytest.raises(milliner.MillinerError, match=message):
        milliner.from_onnx(model)


def test_a_window_sized_cache_is_kept_whole():
    model = decoder("apart")
    node = next(each for each in model.graph.node if each.op_type == "GroupQueryAttention")
    node.attribute.append(onnx.helper.make_attribute("sliding_window_cache", 1))
    talk_without_state(milliner.from_onnx(model).evaluate, decoder("apart"))
