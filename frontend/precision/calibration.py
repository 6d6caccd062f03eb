"""Samples of a graph's inputs, and the ranges that its tensors take on them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from mlir import ir
from numpy.typing import ArrayLike

from milliner.dialects.errors import InputError
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.types import Array
from milliner.dialects.interface import Parameter
from milliner.dialects.locations import describe
from milliner.lowering.precision.rounding import Range
from milliner.package.call import CallError
from milliner.package.converters import ArgumentError
from milliner.package.value_files import read_arrays
from milliner.pipeline import Pipeline
from milliner.precision.running import compiled

Source: TypeAlias = Mapping[str, ArrayLike] | str | os.PathLike[str]


def sources_in(given: Source | Iterable[Source] | None) -> list[Source]:
    kinds = Mapping, str, os.PathLike
    if given is None:
        return []
    is_list = isinstance(given, Iterable) and not isinstance(given, (*kinds, np.ndarray))
    listed: list[object] = [*given] if is_list and isinstance(given, Iterable) else [given]
    sources = [each for each in listed if isinstance(each, kinds)]
    if not sources or len(sources) < len(listed):
        raise InputError(
            "calibration takes a dict with an array for each input, a .npz file, or a list of "
            f"those; not {given!r:.60}"
        )
    return sources


class Samples:
    """They are checked at once. Files are read again when needed, so that one is in memory."""

    def __init__(self, graph: Graph, sources: Sequence[Source]) -> None:
        self.inputs, self.sources = graph.inputs, sources
        for _ in self._calls():
            pass

    def ranges(
        self, probe: Graph, values: Sequence[ir.Value], pipeline: Pipeline
    ) -> dict[ir.Value, Range]:
        """`probe` returns two peaks for each of `values`. One that is never seen has no range."""
        run, peaks = compiled(probe, pipeline), np.full((len(values), 2), -np.inf)
        for where, inputs in self._calls():
            try:
                found = np.reshape(run(inputs), peaks.shape)
            except (CallError, ArgumentError) as error:
                raise InputError(f"the model refuses it: {error.message}", where) from None
            for value, pair in zip(values, found, strict=True):
                if not (pair < np.inf).all():
                    raise InputError(f"{describe(value.location)} gives NaN or infinity", where)
            peaks = np.maximum(peaks, found)
        seen = zip(values, peaks.tolist(), strict=True)
        return {value: (-down, up) for value, (down, up) in seen if max(down, up) > 0}

    def _calls(self) -> Iterator[tuple[str, list[Array]]]:
        for number, source in enumerate(self.sources):
            where = f"calibration[{number}]" if self.sources[1:] else "calibration"
            if not isinstance(source, Mapping):
                where = os.fspath(source)
                source = dict(read_arrays(where))
            try:
                stacks = self._stacks(source)
            except InputError as error:
                raise InputError(error.message, where) from None
            for at, arrays in enumerate(zip(*stacks, strict=True)):
                place = f"{where}, sample {at}"
                yield place, [_fitted(*x, place) for x in zip(self.inputs, arrays, strict=True)]

    def _stacks(self, given: Mapping[str, ArrayLike]) -> list[Array]:
        names = [each.name for each in self.inputs]
        if len(names) == 1 and [*given] == [""]:  # A .npy file names nothing.
            given = {names[0]: given[""]}
        if lacking := [name for name in names if name not in given]:
            held = ", ".join(map(repr, filter(None, given))) or "no named array"
            raise InputError(f"the input {lacking[0]!r} has no samples; it holds {held}")
        if unknown := [name for name in given if name not in names]:
            raise InputError(f"there is no input {unknown[0]!r}; it takes {', '.join(names)}")
        stacks = [_stack(each, given[each.name]) for each in self.inputs]
        if len(counts := {len(each) for each in stacks}) > 1:
            listed = ", ".join(f"{len(x)} of {n!r}" for n, x in zip(names, stacks, strict=True))
            raise InputError(f"each input needs the same number of samples, not {listed}")
        if not any(counts):
            raise InputError("it holds no sample")
        return stacks


def _stack(port: Parameter, given: ArrayLike) -> Array:
    try:
        stack = np.asarray(given)
    except ValueError:
        message = f"the samples of {port.name!r} differ in shape: give each shape a set of its own"
        raise InputError(message) from None
    pairs = zip(port.shape, stack.shape[1:], strict=False)
    if stack.ndim != len(port.shape) + 1 or any(isinstance(x, int) and x != n for x, n in pairs):
        wanted = ", ".join(map(str, ["samples", *port.shape]))
        raise InputError(
            f"{port.name!r} must have the shape [{wanted}], with a new first axis, "
            f"not {list(stack.shape)}"
        )
    # A model that takes floats, given the bytes of a picture, would be measured at the wrong scale.
    is_float = stack.dtype.kind == "f" or stack.dtype.name == "bfloat16"
    if not (is_float if port.dtype.is_float else stack.dtype.kind in "biu"):
        raise InputError(f"{port.name!r} must be {port.dtype.name}, not {stack.dtype}")
    return stack


def _fitted(port: Parameter, sample: Array, where: str) -> Array:
    with np.errstate(all="ignore"):
        array = np.array(sample, port.dtype.numpy, order="C")
    if port.dtype.is_float and np.isnan(array).any():
        raise InputError(f"{port.name!r} holds NaN", where)
    if not port.dtype.is_float and (array != sample).any():
        raise InputError(f"{port.name!r} holds a number that {port.dtype.name} cannot", where)
    return array
