"""A state made up for one call from the command line."""

import shlex
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from milliner.dialects.errors import InputError
from milliner.package.call import NativeFunction
from milliner.package.stateful import State, StatefulFunction


def with_state(function: NativeFunction, sizes: Mapping[str, int]) -> Callable[..., Any]:
    """`function`, with a state of zeros if it needs one. Each call starts at the same length."""
    if not isinstance(function, StatefulFunction):
        return function
    state = state_for(function, sizes)
    if state.capacity is None:
        return partial(function, state)
    length = sizes.get(function.length_name or "", 0)
    zeros, empties = {}, state.arrays()
    for name, axis in function.growing_axes.items():
        empty = empties[name]
        shape = *empty.shape[:axis], length, *empty.shape[axis + 1 :]
        zeros[name] = np.broadcast_to(np.zeros((), empty.dtype), shape)
    state.assign(zeros)

    def call(*values: Any, **named: Any) -> Any:
        state._set_length(length)
        return function(state, *values, **named)

    return call


def state_for(function: StatefulFunction, sizes: Mapping[str, int]) -> State:
    """A new state with room for one call at `sizes`."""
    names = [symbol.name for symbol in function.state_sizes]
    own = names[:-1] if function.length_name else names
    if lacking := [name for name in own if name not in sizes]:
        flags = " ".join(f"--dim {shlex.quote(f'{name}=SIZE')}" for name in lacking)
        raise InputError(f"give the sizes of its state, with {flags}", function.name)
    if not function.length_name:
        return function.new_state(*(sizes[name] for name in own))
    sizes = {function.length_name: 0, **sizes}
    room = max(sizes[function.length_name], function.next_length(sizes))
    return function.new_state(*(sizes[name] for name in own), sizes.get(names[-1], room))
