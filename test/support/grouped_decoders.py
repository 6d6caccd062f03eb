"""A small decoder in the form that ONNX Runtime GenAI's builder gives, and a conversation."""

import numpy as np
from support.graphs import normal
from support.onnx_models import model_of, run_in_onnxruntime

WORDS, HEADS, SHARED, DEPTH, PLACES = 23, 6, 2, 32, 128
WIDTH, NARROW = HEADS * DEPTH, SHARED * DEPTH
STATE = {"past_key_values.*": "present.*"}

_TEXT = """decoder (
  int64[batch, tokens] input_ids, int64[batch, total] attention_mask,
  float[batch, 2, past, depth] "past_key_values.0.key",
  float[batch, 2, past, depth] "past_key_values.0.value"
) => (float[batch, tokens, 23] logits, float[] "present.0.key", float[] "present.0.value") {{
  real = ReduceSum<keepdims = 0>(attention_mask, axis) last = Sub(real, axis)
  seqlens = Cast<to = 6>(last)
  shape = Shape(attention_mask) count = Gather(shape, one) total = Cast<to = 6>(count)
  x = Gather(table, input_ids)
  normed = SimplifiedLayerNormalization<epsilon = 0.001>(x, gain)
  qkv = MatMul(normed, weights)
  {before}
  mixed, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention<
    num_heads = 6, kv_num_heads = 2 {attributes}
  >({operands}, "past_key_values.0.key", "past_key_values.0.value", seqlens, total {more})
  y, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization(mixed, x, gain)
  both = Add(y, sum) logits = MatMul(both, words)
}}"""

_SPLIT = """q, k, v = Split<axis = 2>(qkv, widths)
  seen = CumSum(attention_mask, one) all_places = Sub(seen, one)
  ids_shape = Shape<start = 1>(input_ids) start = Neg(ids_shape)
  places = Slice(all_places, start, far, axis)"""
_TURNED = """
  q2 = com.microsoft.RotaryEmbedding(q, places, cos, sin)
  k2 = com.microsoft.RotaryEmbedding(k, places, cos, sin)"""
_BIAS = """
  counts = Cast<to = 1>(seen) slopes = Sin(counts) row = Unsqueeze(slopes, middle)
  ones = Concat<axis = 0>(axis, axis, ids_shape, axis) bias = Expand(row, ones)"""

FORMS = {
    "packed": ("", ", do_rotary = 1", 'qkv, "", ""', ", cos, sin"),
    "apart": (_SPLIT + _TURNED, ", scale = 0.3, local_window_size = 4", "q2, k2, v", ""),
    "capped": (
        _SPLIT + _BIAS,
        ", do_rotary = 1, rotary_interleaved = 1, softcap = 1.5",
        "q, k, v",
        ", half_cos, half_sin, places, bias",
    ),
}


def decoder(form="packed"):
    fields = zip(("before", "attributes", "operands", "more"), FORMS[form], strict=True)
    shapes = {"table": (WORDS, WIDTH), "gain": (WIDTH,), "words": (WIDTH, WORDS)}
    shapes |= {"weights": (WIDTH, WIDTH + 2 * NARROW)}
    weights = {name: normal(*x, seed=seed) / 3 for seed, (name, x) in enumerate(shapes.items())}
    angles = np.outer(np.arange(PLACES), 0.7 ** np.arange(DEPTH // 2)).astype(np.float32)
    tables = {"cos": np.cos(angles), "sin": np.sin(angles)}
    tables |= {f"half_{name}": table[:, ::2] for name, table in tables.items()}
    integers = {"axis": [1], "one": 1, "widths": [WIDTH, NARROW, NARROW], "far": [2**40]}
    return model_of(_TEXT.format(**dict(fields)), middle=[1, 2], **weights, **tables, **integers)


def conversation(model, prompts, steps):
    """The inputs of each call, and ONNX Runtime's logits. Short prompts are padded on the right."""
    rng, batch = np.random.default_rng(0), len(prompts)
    past = [np.zeros((batch, SHARED, 0, DEPTH), np.float32)] * 2
    mask = (np.arange(max(prompts)) < np.array(prompts)[:, None]).astype(np.int64)
    for number, tokens in enumerate([max(prompts), *steps]):
        if number:
            mask = np.hstack([mask, np.ones((batch, tokens), np.int64)])
        inputs = {"input_ids": rng.integers(0, WORDS, (batch, tokens)), "attention_mask": mask}
        pasts = dict(zip(("past_key_values.0.key", "past_key_values.0.value"), past, strict=True))
        logits, *past = run_in_onnxruntime(model, inputs | pasts)
        yield inputs, logits


def likeliest(ids):
    """The next token of `decoder()`, by ONNX Runtime, with no cache."""
    empty = np.zeros((1, SHARED, 0, DEPTH), np.float32)
    inputs = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), np.int64)}
    inputs |= {"past_key_values.0.key": empty, "past_key_values.0.value": empty}
    return int(run_in_onnxruntime(decoder(), inputs)[0][0, -1].argmax())
