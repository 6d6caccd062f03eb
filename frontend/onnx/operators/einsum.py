"""Einsum, as one matrix product for each operand after the first."""

import re
from typing import NamedTuple

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.size import (
    Dim,
    Size,
    product,
)
from milliner.es import Tensor
from milliner.importing.common import common_shape
from milliner.onnx.node import Node, converts

_TERM = r"[A-Za-z]*(?:\.\.\.)?[A-Za-z]*"


class _Term(NamedTuple):
    """A tensor with a distinct label for each axis. Those of `...` are 0, 1, 2 from the right."""

    tensor: Tensor
    labels: list[str]

    def grouped(self, *groups: list[str]) -> Tensor:
        """The tensor with one axis for each group of labels."""
        axes = [[self.labels.index(label) for label in group] for group in groups]
        sizes = [product(self.tensor.shape[axis] for axis in group) for group in axes]
        return self.tensor.transpose([axis for group in axes for axis in group]).reshape(sizes)

    def summed(self, keep: set[str]) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in keep]
        return _Term(es.ReduceSum(self.tensor, axes), [x for x in self.labels if x in keep])


@converts("Einsum")
def einsum(node: Node) -> Tensor:
    tensors = node.inputs
    inputs, output = _parse(node.attribute("equation").replace(" ", ""), tensors)
    sizes: dict[str, Dim] = {}
    for labels, tensor in zip(inputs, tensors, strict=True):
        for label, size in zip(labels, tensor.shape, strict=True):
            (sizes[label],) = common_shape(tensor, (sizes.get(label, 1),), (size,))
    terms = [_term(x, labels, sizes) for x, labels in zip(tensors, inputs, strict=True)]
    result = terms.pop(0)
    while terms:
        other = terms.pop(0)
        result = _contract(result, other, {*output, *(x for t in terms for x in t.labels)}, sizes)
    result = result.summed(set(output))
    return result.grouped(*([label] if label in result.labels else [] for label in output))


def _parse(equation: str, tensors: list[Tensor]) -> tuple[list[list[str]], list[str]]:
    left, arrow, right = equation.partition("->")
    texts = left.split(",")
    misfit = InputError(f"the equation '{equation}' does not fit the operands")
    if len(texts) != len(tensors) or not all(re.fullmatch(_TERM, x) for x in [*texts, right]):
        raise misfit
    spares = [x.ndim - len(text.replace(".", "")) for text, x in zip(texts, tensors, strict=True)]
    inputs = list(map(_labels, texts, spares))
    if not arrow:
        right = "..." + "".join(sorted(x for x in left if x.isalpha() and left.count(x) == 1))
    output = _labels(right, max(spares))
    known = {label for labels in inputs for label in labels}
    ranks_fit = [len(labels) for labels in inputs] == [x.ndim for x in tensors]
    if not ranks_fit or len(known.intersection(output)) != len(output):
        raise misfit
    return inputs, output


def _labels(text: str, spare: int) -> list[str]:
    before, dots, after = text.partition("...")
    return [*before, *(str(axis) for axis in reversed(range(spare if dots else 0))), *after]


def _term(tensor: Tensor, labels: list[str], sizes: dict[str, Dim]) -> _Term:
    """Drop axes of size 1, which broadcast, and take the diagonal where a label repeats."""
    labels = [label for label, size in zip(labels, tensor.shape, strict=True) if size != 1]
    tensor = tensor.reshape([size for size in tensor.shape if size != 1])
    if tensor.shape != (full := tuple(sizes[label] for label in labels)):
        tensor = es.Expand(tensor, full)
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        others = [axis for axis in range(tensor.ndim) if axis not in pair]
        tensor = tensor.transpose([*others, *pair])
        size = tensor.shape[-1]
        tensor = tensor.reshape((*tensor.shape[:-2], size * size))
        if isinstance(size, Size):
            tensor = es.Gather(tensor, tensor.builder.arange(size) * (size + 1), -1)
        else:
            tensor = tensor[..., :: size + 1]
        labels = [*(labels[axis] for axis in others), repeated[0]]
    return _Term(tensor, labels)


def _contract(a: _Term, b: _Term, keep: set[str], sizes: dict[str, Dim]) -> _Term:
    a, b = a.summed(keep.union(b.labels)), b.summed(keep.union(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in keep]
    inner = [label for label in a.labels if label not in keep]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    stack = [[label] for label in batch]
    result = a.grouped(*stack, rows, inner) @ b.grouped(*stack, inner, columns)
    labels = batch + rows + columns
    return _Term(result.reshape([sizes[label] for label in labels]), labels)
