"""MLIR's textual form of a pipeline, such as `builtin.module(es-simplify,func.func(cse))`."""

import inspect
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from milliner.dialects.errors import InputError
from milliner.lowering.framework.passes import Pass

_MAX_DEPTH = 16
_BOOLS = {"": True, "true": True, "1": True, "false": False, "0": False}


def name_of(step: str) -> str:
    """A step is a pass's name with any `{options}`, or a nested pipeline of upstream passes."""
    return step.partition("{")[0].strip() if "(" not in step.partition("{")[0] else step


def steps_in(text: str, is_ours: Callable[[str], bool]) -> Iterator[str]:
    """Milliner's passes go through the functions themselves, so they come out of `func.func`."""
    for step in _split(text):
        anchor, inner = _nested(step)
        if anchor == "builtin.module":
            yield from steps_in(inner, is_ours)
        elif anchor == "func.func":
            for ours, run in groupby(_split(inner), lambda each: is_ours(name_of(each))):
                steps = list(run)
                yield from steps if ours else [f"func.func({','.join(steps)})"]
        else:
            yield step


def options_of(step: str, own: Pass) -> dict[str, Any]:
    """The options in `name{key=value flag}`, each of the type of its default."""
    if not (match := re.fullmatch(r"[^{}]*(?:\{(.*)\})?", step, re.DOTALL)):
        raise InputError(f"expected a form such as name{{option=1}}, not '{step}'")
    _, *parameters = inspect.signature(own.run).parameters.values() or [None]
    defaults = {p.name.replace("_", "-"): p.default for p in parameters if p}
    options = {}
    for key, _, text in (item.partition("=") for item in (match[1] or "").split()):
        if key not in defaults:
            known = f"it has {', '.join(defaults)}" if defaults else "it has none"
            raise InputError(f"'{own.name}' has no option '{key}'; {known}")
        kind = type(defaults[key]) if isinstance(defaults[key], int | float) else str
        try:
            options[key.replace("-", "_")] = _BOOLS[text] if kind is bool else kind(text)
        except (KeyError, ValueError):
            wanted = f"takes a value of type {kind.__name__}, not '{text}'"
            message = f"the option '{key}' of '{own.name}' {wanted}"
            raise InputError(message) from None
    return options


def _nested(step: str) -> tuple[str, str]:
    match = re.fullmatch(r"([\w.]+)\s*\((.*)\)", step, re.DOTALL)
    return (match[1], match[2]) if match else ("", "")


def _split(text: str) -> Iterator[str]:
    depth = start = 0
    for position, character in enumerate(text + ","):
        depth += (character in "({") - (character in ")}")
        if depth < 0:
            break
        if depth > _MAX_DEPTH:
            raise InputError(f"a pipeline nests at most {_MAX_DEPTH} deep")
        if character == "," and depth == 0:
            if step := text[start:position].strip():
                yield step
            start = position + 1
    if depth:
        raise InputError(f"the brackets do not balance in the pipeline '{text}'")
