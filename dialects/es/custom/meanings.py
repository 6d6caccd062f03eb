"""What plugins say about users' operators: the shapes that they give, and what they compute."""

import inspect
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from milliner.dialects.errors import InputError, MillinerError, UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.es.custom.declarations import facts_about
from milliner.dialects.es.prototypes.model import Prototype
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import Array
from milliner.dialects.locations import is_users


class UserKernel(NamedTuple):
    schedule: Callable[..., Any]  # The user's function, from arrays to a scheduled nest.
    run: Callable[[ops.Custom, Sequence[Array]], Sequence[Array]]  # Compiles it plain, and calls.


@dataclass(frozen=True)
class Meaning:
    """Each function takes the operator's parameters by name."""

    shape: Callable[..., Any] | None = None
    dtype: Any = None
    expansion: Callable[..., Any] | None = None
    kernel: UserKernel | None = None
    operator: Any = None  # The `Operator` that builds a call.


def meaning_of(prototype: Prototype) -> Meaning:
    return Meaning() if prototype.is_built_in else Meaning(**facts_about(prototype.name))


def meaningless(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"the operator '{name}' has no expansion or kernel: load a plugin that gives it one, "
        f'with @expansion("{name}") or @kernel("{name}", shape=...) of milliner.rewrite'
    )


def run_kernel(op: ops.Custom, arrays: Sequence[Array]) -> Sequence[Array]:
    kernel = meaning_of(op.declared).kernel
    assert kernel
    return kernel.run(op, arrays)


def invoke(
    function: Callable[..., Any],
    role: str,
    offered: Mapping[str, Any],
    needed: Collection[str] = (),
) -> Any:
    """Call a user's function with what it names of `offered`. It must name all that is `needed`."""
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for name, each in parameters.items():
        if name not in offered and each.default is each.empty and each.kind is not each.VAR_KEYWORD:
            raise InputError(f"its {role} takes '{name}', but there is only {', '.join(offered)}")
    if not takes_any and (ignored := [name for name in needed if name not in parameters]):
        raise InputError(f"its {role} must take '{ignored[0]}', or else **others")
    with _blaming(role):
        return function(**{key: x for key, x in offered.items() if takes_any or key in parameters})


def by_output(prototype: Prototype, returned: Any, role: str) -> list[list[Any]]:
    """What a user's function returned, as a list for each output."""
    ports = prototype.outputs
    parts = [returned] if len(ports) == 1 else returned
    if not isinstance(parts, list | tuple) or len(parts) != len(ports):
        raise InputError(f"its {role} must return something for each of {len(ports)} outputs")
    for port, part in zip(ports, parts, strict=True):
        if port.is_dynamic and not isinstance(part, list | tuple):
            raise InputError(f"its {role} must return a list for '{port.name}', not {part!r}")
    return [list(x) if port.is_dynamic else [x] for port, x in zip(ports, parts, strict=True)]


def expanded(prototype: Prototype, offered: Mapping[str, Any]) -> list[list[Tensor]] | None:
    """Build the operator's expansion. None if it has none, or an empty one."""
    expansion = meaning_of(prototype).expansion
    returned = expansion and invoke(expansion, "expansion", offered, prototype.parameters)
    if returned is None:
        return None
    groups = by_output(prototype, returned, "expansion")
    for each in (each for group in groups for each in group):
        if not isinstance(each, Tensor):
            hint = "; declare several outputs by a return type" * isinstance(each, list | tuple)
            raise InputError(f"its expansion must return a tensor, not {each!r:.60}{hint}")
    return groups


@contextmanager
def naming(operator: str) -> Iterator[None]:
    """An error names the operator, even if it arose within a user's function."""
    try:
        yield
    except MillinerError as error:
        if not error.message.startswith(f"{operator}:"):
            error.message = f"{operator}: {error.message}"
            error.args = (f"{error.where}: {error.message}" if error.where else error.message,)
        raise


@contextmanager
def _blaming(role: str) -> Iterator[None]:
    try:
        yield
    except MillinerError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [f"{f.f_code.co_filename}:{line}" for f, line in frames if is_users(f)]
        place = f" at {lines[0]}" if lines else ""
        raise InputError(f"its {role} raised {type(error).__name__}{place}: {error}") from error
