"""A decoder of one small layer in each form that exporters give it, and a conversation for it."""

import numpy as np
from support.graphs import normal
from support.onnx_models import model_of, run_in_onnxruntime

WORDS, HEADS, DEPTH, ROOM = 11, 2, 4, 16  # Each key head serves two query heads.
STATE = {"past.*": "present.*"}

_SIGNATURE = """decoder (
  int64[batch, tokens] ids, bool[batch, total] mask,
  float[batch, 2, {length}, 4] "past.key", float[batch, 2, {length}, 4] "past.value" {more}
) => (float[batch, tokens, 11] logits, float[] "present.key", float[] "present.value")"""

_HEADS = """
  x = Gather(table, ids)
  q_all = MatMul(x, wq) q_split = Reshape(q_all, split) q = Transpose<perm = [0, 2, 1, 3]>(q_split)
  k_all = MatMul(x, wk) k_split = Reshape(k_all, split) k = Transpose<perm = [0, 2, 1, 3]>(k_split)
  v_all = MatMul(x, wv) v_split = Reshape(v_all, split) v = Transpose<perm = [0, 2, 1, 3]>(v_split)
  mask_shape = Shape(mask) count = Gather(mask_shape, one)
  ids_shape = Shape(ids) added = Gather(ids_shape, one) before = Sub(count, added)
  columns = Range(zero, count, one) rows = Range(before, count, one) row = Unsqueeze(rows, last)
  causal = LessOrEqual(columns, row) real = Unsqueeze(mask, middle) shown = And(causal, real)
  bias = Where(shown, nothing, least)"""

_LOGITS = """
  heads_last = Transpose<perm = [0, 2, 1, 3]>(mixed) merged = Reshape(heads_last, merge)
  sum = Add(x, merged) normed = LayerNormalization(sum, gain) logits = MatMul(normed, words)"""


def _attention(keys, values, result):
    def repeated(name, tensor):
        return f"""
  {name}5 = Unsqueeze({tensor}, third) {name}6 = Expand({name}5, twice)
  {name}7 = Transpose<perm = [0, 3, 1, 2, 4]>({name}6) {name}8 = Reshape({name}7, split)"""

    return f"""{repeated("k", keys)} {repeated("v", values)}
  k9 = Transpose<perm = [0, 2, 3, 1]>(k8) v9 = Transpose<perm = [0, 2, 1, 3]>(v8)
  scores = MatMul(q, k9) masked = Add(scores, bias) weights = Softmax(masked)
  {result} = MatMul(weights, v9)"""


def _joined(keys, values):
    return f"""
  {keys} = Concat<axis = -2>("past.key", k) {values} = Concat<axis = 2>("past.value", v)"""


_PRESENT = '"present.key"', '"present.value"'
_LAYERS = {
    "concat": _joined(*_PRESENT) + _attention(*_PRESENT, "mixed"),
    "merged": f"""
  mixed, "present.key", "present.value" = If(use_cache) <
    then_branch = cached () => (float[] y, float[] keys, float[] values) {{
      {_joined("keys", "values")} {_attention("keys", "values", "y")}
    }},
    else_branch = first () => (float[] y, float[] keys, float[] values) {{
      keys = Identity(k) values = Identity(v) {_attention("keys", "values", "y")}
    }}>""",
    "attention": """
  mixed, "present.key", "present.value" = Attention(q, k, v, bias, "past.key", "past.value")""",
    "scatter": """
  "present.key" = TensorScatter("past.key", k, starts)
  "present.value" = TensorScatter("past.value", v, starts)
  spare = Sub(room, count) after = Unsqueeze(spare, last) pads = Concat<axis = 0>(zeros, after)
  whole = Pad(bias, pads, least) mixed = Attention(q, "present.key", "present.value", whole)""",
}
FORMS = list(_LAYERS)


def decoder(form):
    more = {"merged": ", bool[1] use_cache", "scatter": ", int64[batch] starts"}.get(form, "")
    signature = _SIGNATURE.format(length=ROOM if form == "scatter" else "past", more=more)
    shapes = {"table": (WORDS, 16), "wq": (16, 16), "wk": (16, 8), "wv": (16, 8)}
    shapes |= {"gain": (16,), "words": (16, WORDS)}
    weights = {name: normal(*x, seed=seed) / 2 for seed, (name, x) in enumerate(shapes.items())}
    integers = {"zero": 0, "one": 1, "room": ROOM, "last": [-1], "third": [2], "middle": [1, 2]}
    integers |= {"split": [0, 0, -1, DEPTH], "merge": [0, 0, 16], "twice": [2, 1, 1]}
    return model_of(
        f"{signature} {{ {_HEADS} {_LAYERS[form]} {_LOGITS} }}",
        opset=24,
        zeros=np.zeros(7, np.int64),
        nothing=np.float32(0),
        least=np.float32(-1e30),
        **weights,
        **integers,
    )


def conversation(form, batch, steps=(5, 1, 1, 3, 1)):
    """The inputs of each call, and ONNX Runtime's logits. A second row is padded on the left."""
    model, rng = decoder(form), np.random.default_rng(batch)
    empty = np.zeros((batch, HEADS, ROOM * (form == "scatter"), DEPTH), np.float32)
    past, length = [empty, empty], 0
    for tokens in steps:
        mask = np.ones((batch, length + tokens), bool)
        mask[1:2, :2] = False
        inputs = {"ids": rng.integers(0, WORDS, (batch, tokens)), "mask": mask}
        inputs |= {"use_cache": np.array([length > 0])} if form == "merged" else {}
        inputs |= {"starts": np.full(batch, length)} if form == "scatter" else {}
        feed = {**inputs, "past.key": past[0], "past.value": past[1]}
        logits, *past = run_in_onnxruntime(model, feed)
        yield inputs, logits
        length += tokens
