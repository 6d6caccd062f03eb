"""Each converter against PyTorch. Tracing is slow, so one graph holds a whole group of cases."""
# ruff: noqa: E501

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import milliner
from milliner.pytorch.tensors import as_array

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 7.0, math.inf, -math.inf, math.nan, 1e-3]
UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh erf exp exp2 expm1 floor isinf isnan log
log10 log1p log2 neg reciprocal relu round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc
logical_not"""
BINARY = """add sub mul div atan2 fmod remainder floor_divide maximum minimum eq ge gt le lt ne pow
logical_and logical_or logical_xor"""

# Each line is a case. See `inputs` for the names.
GROUPS = {
    "arithmetic": [
        *(f"torch.{name}(s)" for name in UNARY.split()),
        *(f"torch.{name}(s[:, None], s)" for name in BINARY.split()),
        *"""
        F.elu(s, 0.3), F.selu(s), F.leaky_relu(s), F.relu6(s), F.hardswish(m), F.softplus(s)
        F.gelu(m), F.gelu(m, approximate="tanh"), F.silu(m), F.mish(m), s**0.5, s**-0.5, 2**s, s**3
        s.clamp(-1, 2), s.clamp(max=s[4]), s.clamp(2, 1), torch.where(s > 0, s, 1), 1 - s
        i / 2, i // -2, i % -3, i.fmod(3), i.div(2, rounding_mode="trunc"), i**2, i.floor(), i.sign()
        i + 0.5, i.add(i, alpha=3), i < 0.5, i == m[0, :4], i.int() + i[0, 0], i.byte() - 7, i.sin()
        i & 3, i | i.T[0, 0], i ^ 5, ~i, i << 2, i >> 1, i.bool(), s.bool(), (m * 3).long()
        b + b.flip(0), b * b.flip(0), ~b, b & True, b > b.flip(0), b * 2.5, b.float(), b.sum()
        m.half() * 3, m.bfloat16() + m, m.double().exp(), m.view(torch.int32), m.half() > 0.1
        """.strip().splitlines(),
    ],
    "movement": """
        x.permute(0, -1, 1, 2), x.flatten(1), x[0], x[:, -1], x[..., 1:-1:2], x[:, 9:], x.flip(1, -1)
        x[:1].squeeze(), m.expand(2, -1, -1), m.repeat(2, 1, 3), m.roll(2, 1), m.T.contiguous()
        torch.cat([m, m.long(), torch.empty(0)], -1), torch.stack([m, m], 1), *x.split(4, -1), *m.unbind()
        F.pad(x, (1, -2, -1, 3), value=2), F.pad(x, (2, 1, 0, 3), "reflect"), F.pad(x, (1, 1, 2, 0), "replicate")
        m.slice_scatter(m[:, :2] * 2, 1, 1, 3), m.slice_scatter(m[:, :2], 1, 1, None, 2), m.select_scatter(m[0], 0, 2)
        m.as_strided((2, 2), (1, 2), 1), (m.T * 2).as_strided((4,), (1,)), x.unfold(-1, 3, 2), m[0, 0].unfold(0, 1, 1), s.gather(0, k[:, :0]), m.tril(), m.triu(1)
        m.diagonal(1), x.diagonal(-1, 3, 2), F.pixel_shuffle(x, 2), F.unfold(x, 2), torch.empty_like(m).copy_(m[0])
        torch.arange(5), torch.arange(1, 2, 0.3), torch.arange(9, 0, -2), torch.full((2,), 3), torch.eye(3), m.new_ones(2)
        F.embedding(k, m), m.index_select(1, k[0]), m.gather(1, k), m[k], x[:, k, k], x[k % 2, :, -k]
        x[:, :, k[:, :1], k[0]], x[:, k[0], :, k[1]], m[b], m[m[:, 0] > 0], b.nonzero()
        m.scatter(1, k, m * 2), m.scatter(0, k[:1], 7), m.scatter_add(1, k // 2, m), m.masked_scatter(b, x)
        *(m.scatter_reduce(1, k // 2, m * 3, how, include_self=own) for how in ("sum", "prod", "mean", "amax") for own in (True, False)),
        m.index_put((b,), m[0, 0]), m.index_put((k[0] // 2,), m[0], True), m.index_copy(1, k[0], m[:, :3] * 2), F.one_hot(k, 4)
        torch.ops.aten.index_put(x, [None, k[0], k[1]], x[:, :3, 0] * 2), torch.ops.aten.index_put(x, [None, k[0], None, k[1]], x[0, 0, 0, 0])
        """.strip().splitlines(),
    "reductions": """
        x.sum(), x.sum((1, -1), True), x.mean(2), x.mean(), m.prod(0), x.amax((0, 2)), x.amin(), x.max(), x[0, 0, 0, 0].sum(0)
        i.sum(1), i.int().sum(), m.sum(0, dtype=torch.float64), b.any(1), b.all(), m.any(), s.max(), s.argmax(), s.argmin()
        *x.max(1), *i.min(-1, True), x.argmax(), x.argmin(2, True), x.var(1), x.std(), *torch.var_mean(x, (2, 3), correction=0)
        x.cumsum(2), i.cumprod(1), b.cumsum(0), *x.topk(2, 2), *m.topk(1, largest=False), *i.sort(stable=True), m.argsort(0, True)
        x.softmax(1), x.log_softmax(-1), x.logsumexp(2), x.norm(dim=1), F.normalize(m), torch.cdist(m, m * 2), torch.cdist(m, -m, 1)
        """.strip().splitlines(),
    "layers": """
        F.linear(m, m, m[0, :3]), x @ x.mT, m[0] @ m.T, torch.addmm(m[:, :3], m, m.T, beta=2, alpha=3), torch.einsum("abcd,abed->ace", x, x)
        F.layer_norm(x, (6, 7)), F.layer_norm(m, (5,), m[0], m[1]), *torch.native_layer_norm(m, (5,), None, None, 0.1)
        F.rms_norm(m, (5,), m[0]), F.group_norm(x, 2, m[0, :4], m[1, :4]), F.instance_norm(x, weight=m[0, :4]), F.dropout(m, 0.5, False)
        F.batch_norm(x, m[0, :4], m[1, :4].abs(), m[2, :4]), F.batch_norm(x, None, None, m[0, :4], m[1, :4], True)
        sdpa(x, x, x), sdpa(x, x, x, is_causal=True, scale=0.3), sdpa(x[:, :, :3], x, x, is_causal=True), sdpa(x, x[:, :2], x[:, 2:], enable_gqa=True)
        sdpa(x, x, x, x[0, 0, :, :6] > 1), sdpa(x, x, x, x[:, :1, :, 1:]), sdpa(x, x[:1], x[:1]), sdpa(m, m * s[10], m, m[:, :3] > -9)
        F.conv2d(x, w, m[0, :4], 2, (1, 2), groups=2), F.conv2d(x[:, :2], w, padding="same", dilation=2), F.conv1d(x[0, :, :2], w[..., 0])
        F.conv_transpose2d(x, w, m[0, :2], 2, 1, 1), F.conv_transpose2d(x, w, None, (3, 1), groups=2, dilation=2), F.conv3d(x[None], w[None, :2])
        F.max_pool2d(x, 2), *F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True), F.max_pool1d(m, 2, 1, dilation=2), F.max_pool3d(x, 2)
        F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 3, 2, 1, True, False), F.avg_pool2d(x[0], 2, divisor_override=3), F.avg_pool3d(x, 2)
        F.adaptive_avg_pool2d(x, (3, 4)), F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool1d(m, 7), F.adaptive_max_pool2d(x, (2, 1))
        *(F.interpolate(x, (9, 4), mode=mode) for mode in ("nearest", "nearest-exact", "bilinear")),
        F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True), F.grid_sample(x, x[..., :2], align_corners=False)
        torch.cond(m.sum() > 0, torch.sin, torch.cos, (m,)), m * k[0, 1].item(), m[:, : k[0, 0].item()].sum(1), m * m[0, 0].item()
        """.strip().splitlines(),
}  # fmt: skip

OPEN = """
    x.flatten(1), x.flatten(0, 2).softmax(0), x[:, :, 1:], x[..., -1], x[..., ::2], x.mean((2, 3)), x.var(-1), x.cumsum(2)
    F.conv2d(x, w, None, 2, 1, groups=2), F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
    F.interpolate(x, scale_factor=2), torch.cat([x, x], 2), torch.arange(x.shape[2]), x / x.shape[3] ** 0.5, x.shape[2] * 2
    sdpa(x.mT.transpose(1, 3), x.mT.transpose(1, 3), x.mT.transpose(1, 3), is_causal=True), F.pad(x, (0, x.shape[2]))
    """.strip().splitlines()


def inputs(shape=(2, 4, 6, 7)):
    torch.manual_seed(0)
    return {
        "s": torch.tensor(SPECIAL),
        "m": torch.randn(3, 5),
        "x": torch.randn(shape),
        "w": torch.randn(4, 2, 3, 3),
        "i": torch.tensor([[-7, 2, 0, 5], [3, 3, -1, 9]]),
        "k": torch.tensor([[2, 0, 1], [1, 2, 0]]),
        "b": torch.randn(3, 5) > 0,
    }


class Cases(torch.nn.Module):
    def __init__(self, lines):
        super().__init__()
        self.lines = [line.strip() for line in lines]

    def forward(self, tensors):
        names = {"torch": torch, "F": F, "sdpa": F.scaled_dot_product_attention, **tensors}
        lists = {line: eval(f"[{line}]", names) for line in self.lines}
        return {f"{at} of {line}": y for line, ys in lists.items() for at, y in enumerate(ys)}


def check(function, cases, given):
    results, faults = function(*map(as_array, given.values())), []
    for actual, (case, y) in zip(results, cases(given).items(), strict=True):
        expected = as_array(torch.as_tensor(y))
        tolerance = 1e-3 if expected.itemsize == 2 else 1e-5
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape) or not np.allclose(
            actual.astype(float), expected.astype(float), tolerance, tolerance, equal_nan=True
        ):
            faults.append(case)
    assert faults == []


@pytest.mark.parametrize("group", GROUPS)
def test_operators_give_what_pytorch_does(group):
    cases = Cases(GROUPS[group])
    check(milliner.from_torch(cases, (inputs(),)).evaluate, cases, inputs())


def test_operators_at_open_sizes():
    cases, given = Cases(OPEN), inputs()
    shapes = torch.export.ShapesCollection()
    shapes[given["x"]] = {0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    graph = milliner.from_torch(cases, (given,), None, shapes)
    for shape in (1, 4, 9, 5), (3, 4, 5, 8):
        check(graph.evaluate, cases, inputs(shape))
