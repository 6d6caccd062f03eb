"""Every combination of some choices for parameters."""

import inspect
import itertools
import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.indices import LoopIndex
from milliner.dialects.nest.language.parameters import DelayedParameter


def create_parameter_grid(
    parameter_choices: Mapping[DelayedParameter, Any],
    filter_func: Callable[..., Any] | None = None,
    sample: int = 0,
    seed: Any = None,
) -> list[dict[DelayedParameter, Any]]:
    """The product of the choices, the last varying fastest, as values for `Package.add`.

    A sequence of loop indices stands for all its permutations. `filter_func` gets the tuple of
    values, or one argument for each if it needs several. `sample` picks that many at random.
    """
    points = list(itertools.product(*map(_choices, parameter_choices.values())))
    if filter_func is not None:
        spread = _needs_several_arguments(filter_func)
        points = [p for p in points if (filter_func(*p) if spread else filter_func(p))]
    if 0 < sample < len(points):
        points = (random if seed is None else random.Random(seed)).sample(points, sample)
    return [dict(zip(parameter_choices, point, strict=True)) for point in points]


def _choices(given: Any) -> list[Any]:
    if isinstance(given, str | Array) or not isinstance(given, Iterable):
        return [given]
    choices = list(given)
    if choices and all(isinstance(each, LoopIndex) for each in choices):
        return list(itertools.permutations(choices))
    return choices


def _needs_several_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(())
    except TypeError:
        return True
    except ValueError:  # A built-in function without a signature.
        pass
    return False
