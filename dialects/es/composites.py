"""Built-in operators that have no op of their own: a call builds other ops at once."""

import functools
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, ParamSpec, TypeVar

from milliner.dialects.errors import InputError
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.coercion import as_attribute, as_integers, as_sizes
from milliner.dialects.es.conditions import agreed, demand
from milliner.dialects.es.custom.call_builder import build_call, by_port, checked_count
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.es.functions import bind, emitter_of, mistake
from milliner.dialects.es.prototypes.model import Prototype
from milliner.dialects.es.signatures import built_in_prototype, signature_of
from milliner.dialects.es.slicing import Span, window_of
from milliner.dialects.es.tensor import Tensor, TensorLike, any_unshaped, has_open_size, tensors_in
from milliner.dialects.size import Dim

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Composite(NamedTuple):
    prototype: Prototype
    function: Callable[..., Any]

    def build(self, emitter: Emitter, given: dict[str, Any]) -> Any:
        prototype, (output,) = self.prototype, self.prototype.outputs
        with emitter.building(prototype.name):
            for name, each in prototype.named(prototype.attributes).items():
                is_open = each.takes_sizes and has_open_size(given[name])
                given[name] = given[name] if is_open else as_attribute(name, given[name], each.kind)
            for name in prototype.named(prototype.subgraphs):
                if not callable(given[name]):
                    raise InputError(f"'{name}' must be a function that builds tensors")
            counter = output.counted_by
            is_counted = counter and not prototype.subgraphs
            count = checked_count(counter, given[counter]) if is_counted else 1
        if prototype.subgraphs or not any_unshaped(given.values()):
            return self.function(**_with_a_tensor(emitter, prototype, given))
        return by_port(prototype, build_call(emitter, prototype, given, [count]))[0]


COMPOSITES: dict[str, Composite] = {}


def composite(counted_by: str = "") -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Declare a built-in operator by a function. `counted_by` gives the length of its result."""

    def declare(function: Callable[_P, _T]) -> Callable[_P, _T]:
        prototype = built_in_prototype(function, counted_by)
        name, signature = prototype.name, signature_of(prototype)
        defaults = {key: item.default for key, item in prototype.parameters.items()}
        COMPOSITES[name] = declared = Composite(prototype, function)

        @functools.wraps(function)
        def checked(*positional: Any, **named: Any) -> Any:
            given = defaults | bind(f"es.{name}", signature, positional, named)
            if not isinstance(emitter := emitter_of(name, *given.values()), Emitter):
                raise mistake(no_op_message(name))
            return declared.build(emitter, given)

        return checked

    return declare


def composite_name(function: object) -> str | None:
    wrapped = getattr(function, "__wrapped__", None)
    return next((name for name, each in COMPOSITES.items() if each.function is wrapped), None)


def no_op_message(name: str) -> str:
    return f"es.{name} is no op of its own: match the ops that it builds, which print(graph) shows"


def _with_a_tensor(emitter: Emitter, prototype: Prototype, given: dict[str, Any]) -> dict[str, Any]:
    """A call from C may have only numbers for inputs. The first then becomes a constant."""
    if tensors_in(given.values()):
        return given
    name, port = next(iter(prototype.named(prototype.inputs).items()))
    with emitter.building(prototype.name):
        if port.is_dynamic and not given[name]:
            raise InputError(f"'{name}' needs at least one tensor")
    made = (
        [*map(emitter.constant, given[name])] if port.is_dynamic else emitter.constant(given[name])
    )
    return given | {name: made}


@composite()
def Conv2D(
    x: TensorLike,
    w: TensorLike,
    bias: TensorLike | None = None,
    strides: int | Sequence[int] = (1, 1),
    dilations: int | Sequence[int] = (1, 1),
    pads: int | Sequence[int] = (0, 0, 0, 0),
    group: int = 1,
) -> Tensor:
    """`Conv` of an image [N, C, H, W], plus a `bias` for each filter.

    `pads` is top, left, bottom, right. One number stands for all of a list.
    """
    emitter = emitter_of("Conv2D", x, w, bias)
    lists = {"strides": (strides, 2), "dilations": (dilations, 2), "pads": (pads, 4)}
    spelled = {key: _repeated(given, length) for key, (given, length) in lists.items()}
    y = emitter.apply(ops.Conv, x=x, w=w, group=group, **spelled)
    with emitter.building("Conv2D"):
        if y.ndim != 4:
            raise InputError(f"takes an image of 4 axes, not {y.ndim}")
        if bias is None:
            return y
        shifts = emitter.borrowed(emitter.operand(bias, y.dtype))
        with emitter.checking("Conv2D"):
            wanted, found = y.shape[1:2], shifts.shape
            shapes.alike(
                lambda: f"needs a bias of shape {list(wanted)}, not {list(found)}", wanted, found
            )
    return y + shifts.reshape(-1, 1, 1)


@composite(counted_by="count")
def Split(x: Tensor, count: int, axis: int = 0, sizes: int | Sequence[Dim] = ()) -> list[Tensor]:
    """Cut `x` along `axis` into `count` parts, which are equal unless `sizes` lists them."""
    emitter = emitter_of("Split", x)
    with emitter.building("Split"), emitter.checking("Split"):
        along, given = shapes.axis(axis, x.ndim), as_sizes(sizes)
        whole = x.shape[along]
        lengths = given or (whole // max(count, 1),) * count

        def complaint() -> str:
            parts = f"parts of sizes {list(lengths)}" if given else "equal parts"
            return f"cannot cut an axis of {whole} into {count} {parts}"

        if len(lengths) != count or not count:
            raise InputError(complaint())
        demand(complaint, *lengths)
        agreed(complaint, sum(lengths), whole)
    starts = accumulate(lengths, initial=0)
    return [_part(x, along, span) for span in map(Span, starts, lengths)]


def _part(x: Tensor, axis: int, span: Span) -> Tensor:
    if span.size == x.shape[axis]:
        return x
    spans = [span if at == axis else Span(0, size) for at, size in enumerate(x.shape)]
    starts, sizes, steps = window_of(spans)
    return x.emitter.apply(ops.Slice, x=x, starts=starts, sizes=sizes, steps=steps)


def _repeated(given: int | Sequence[int], length: int) -> tuple[int, ...]:
    numbers = as_integers(given)
    return numbers * length if len(numbers) == 1 else numbers
