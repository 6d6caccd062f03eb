"""The backend of `torch.compile`. PyTorch finds `compile_graph` through an entry point."""

import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext

from milliner.dialects.errors import MillinerError, UnsupportedError
from milliner.package.call import CallError
from milliner.package.converters import ArgumentError
from milliner.pytorch.compiled import Compiled
from milliner.pytorch.decompositions import decompositions
from milliner.pytorch.weights import Watch

_MOST_FREEZES = 2  # If the weights change again after that, they are passed at each call.
_GRADIENTS = "it needs gradients. For inference, call it under torch.no_grad()"


class FallbackWarning(UserWarning):
    """Part of a model runs in PyTorch."""


@cache
def _warn(cause: str) -> None:
    warnings.warn(f"Milliner leaves a graph to PyTorch: {cause}", FallbackWarning, stacklevel=2)


@cache
def _table() -> dict[Any, Any]:
    return decompositions(core_aten_decompositions())


def compile_graph(module: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
    """A function that computes `module` with Milliner if it can, and else with PyTorch."""
    results = (x.meta.get("example_value") for x in module.graph.output_node().all_input_nodes)
    if any(getattr(each, "grad_fn", None) for each in results):
        _warn(_GRADIENTS)
        return module.forward  # type: ignore[no-any-return]
    lower = aot_autograd(fw_compiler=_training, inference_compiler=_Lazy, decompositions=_table())
    chosen = lower(module, examples)

    def run(*args: Any) -> Any:
        nonlocal chosen
        try:
            return chosen(*args)
        except (CallError, ArgumentError) as error:
            results = module.forward(*args)  # For a bad index, it raises the error that is usual.
            _warn(str(error))
            return results
        except MillinerError as error:
            _warn(str(error))
            chosen = module.forward
        return chosen(*args)

    return run


def _training(module: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
    def refuse(args: list[Any]) -> Any:
        raise UnsupportedError(_GRADIENTS)

    refuse._boxed_call = True  # type: ignore[attr-defined]
    return refuse


class _Lazy:
    """A graph of ATen operators. It is built at a call, since only then are its weights known."""

    _boxed_call = True  # Its arguments come as one list.

    def __init__(self, module: torch.fx.GraphModule, examples: Sequence[Any]) -> None:
        facts = TracingContext.get().fw_metadata
        written = {at for at, each in enumerate(facts.input_info) if each.mutates_data}
        self._module, self._weights = module, {*facts.static_input_indices} - written
        self._freezes_left, self._lock = _MOST_FREEZES, threading.Lock()
        self._watches: dict[int, Watch] = {}
        self._compiled: Compiled | None = None

    def __call__(self, args: list[Any]) -> Any:
        with self._lock:
            is_fresh = all(watch.still_is(args[at]) for at, watch in self._watches.items())
            if self._compiled is None or not is_fresh:
                self._build(args)
            compiled = self._compiled
        assert compiled
        return compiled(args)

    def _build(self, args: list[Any]) -> None:
        if self._freezes_left <= 0:
            self._weights = set()
        nodes = self._module.graph.find_nodes(op="placeholder")
        frozen = {
            at for at in self._weights if nodes[at].users and _is_fixed(nodes[at].meta["val"])
        }
        try:
            self._compiled = Compiled(self._module, args, frozen)
        except Exception as error:  # Whatever the cause, PyTorch can still run the graph.
            raise UnsupportedError(str(error)) from error
        self._watches = {at: Watch(args[at]) for at in frozen}
        self._freezes_left -= 1


def _is_fixed(traced: Any) -> bool:
    return isinstance(traced, torch.Tensor) and all(isinstance(n, int) for n in traced.shape)
