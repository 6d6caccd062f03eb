"""What a user chooses of a model: its outputs, its state and the limits of its sizes."""

import ast
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

from milliner.dialects.errors import InputError
from milliner.dialects.interface import Parameter

Dims: TypeAlias = Mapping[str, int | tuple[int, int]]

_MOST_LISTED = 12
_OLD = r"past_key_values|past|previous|prev|old|input|in"
_NEW = r"present_key_values|present|next|new|output|out"
_REMEMBERS = re.compile(r"past|prev|state|cache|mem|hidden|^[hc]\d*$|^[hc]_|_[hc]$", re.I)


class Names(NamedTuple):
    """Those of a model's own outputs, and of all the values that could be."""

    outputs: Sequence[str]
    values: set[str]


class Output(NamedTuple):
    value: str
    key: Any = ...  # What is between the brackets after its name.
    text: str = ""
    is_carried: bool = False


def size_limit(name: str, given: Any) -> int | tuple[int, int]:
    match given:
        case Integral() if int(given) >= 0:
            return int(given)
        case (Integral() as low, Integral() as high) if 0 <= int(low) <= int(high):
            return int(low), int(high)
    raise InputError(
        f"the size {name!r} must be a whole number, 0 or more, or the least and the greatest "
        f"of a range, not {given!r}"
    )


def chosen_outputs(
    model: Names, texts: Sequence[str] | None, carried: Collection[str]
) -> list[Output]:
    """The model's own outputs or those in `texts`, and the next values of its state."""
    if texts is None:
        own = model.outputs
        names = [*own, *(name for name in dict.fromkeys(carried) if name not in own)]
        return [Output(name, is_carried=name in carried) for name in names]
    return [*_parsed(model, texts), *(Output(x, is_carried=True) for x in dict.fromkeys(carried))]


def _parsed(model: Names, texts: Sequence[str]) -> list[Output]:
    is_list = isinstance(texts, Collection) and not isinstance(texts, str)
    if not is_list or not texts or not all(isinstance(text, str) for text in texts):
        raise InputError(f"the outputs must be a list of one or more names, not {texts!r}")
    values = model.values
    chosen = []
    for text in dict.fromkeys(texts):
        indexed = None if text in values else re.fullmatch(r"(.+?)\s*\[([^\[\]]*)\]\s*", text)
        name = indexed[1] if indexed else text
        if name not in values:
            raise InputError(f"no value is named {name!r}; {_offer_values(model, name)}")
        chosen.append(Output(name, _key(indexed[2], text) if indexed else ..., text))
    return chosen


def _key(source: str, text: str) -> Any:
    def read(node: ast.expr | None) -> Any:
        match node:
            case ast.Tuple(items):
                return tuple(map(read, items))
            case ast.Slice(start, stop, step):
                return slice(read(start), read(stop), read(step))
        return None if node is None else ast.literal_eval(node)

    try:
        subscript = ast.parse(f"_[{source}]", mode="eval").body
        if isinstance(subscript, ast.Subscript):
            return read(subscript.slice)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    raise InputError(
        f"the index in {text!r} must be integers, slices, None or '...', as in [:, -1]"
    )


def carried_values(
    model: Names, inputs: Collection[str], patterns: Mapping[str, str]
) -> dict[str, str]:
    """The value that follows each carried input. A `*` stands for the same text on each side."""
    if not isinstance(patterns, Mapping) or not all(
        isinstance(x, str) for x in (*patterns, *patterns.values())
    ):
        raise InputError(
            f"the state must map names of inputs to those of outputs, not {patterns!r}"
        )
    values, pairs = model.values, dict[str, str]()
    for old, new in patterns.items():
        if not (found := _expanded(old, new, inputs)):
            verb = "matches" if "*" in old else "is named"
            raise InputError(f"no input {verb} {old!r}; the inputs are {_listed(inputs)}")
        for name, following in found.items():
            if following not in values:
                raise InputError(
                    f"nothing is named {following!r}, to follow the input {name!r}; "
                    + _offer_values(model, following)
                )
            if pairs.setdefault(name, following) != following:
                raise InputError(f"both {pairs[name]!r} and {following!r} are to follow {name!r}")
    return pairs


def _expanded(old: str, new: str, inputs: Collection[str]) -> dict[str, str]:
    if old in inputs:
        return {old: new}
    if old.count("*") != new.count("*"):
        raise InputError(f"{old!r} and {new!r} must have the same number of '*'")
    pattern = re.compile("(.*?)".join(map(re.escape, old.split("*"))), re.S)
    first, *rest = new.split("*")
    matches = filter(None, map(pattern.fullmatch, inputs))
    return {x[0]: first + "".join(map(str.__add__, x.groups(), rest)) for x in matches}


def suggested_flags(inputs: Sequence[Parameter], outputs: Sequence[Parameter]) -> str:
    """The `--state` flags that the names suggest, such as `past.0` and `present.0` do."""

    def stem(name: str, words: str) -> str:
        return re.sub(rf"(?<![a-z])(?:{words})(?![a-z])|[\W_]", "", name.lower())

    following = {(stem(x.name, _NEW), x.dtype, len(x.shape)): x.name for x in outputs}
    pairs = {}
    for each in (x for x in inputs if _REMEMBERS.search(x.name)):
        own = stem(each.name, _OLD)
        for wanted in (own.removesuffix("0") + "n", own):
            if found := following.get((wanted, each.dtype, len(each.shape))):
                pairs[each.name] = found
    if len(pairs) > 1:  # One flag may do, with a `*` for the end that both names share.
        first = "\0".join(next(iter(pairs.items())))
        if match := re.fullmatch(r"(.*?[\W_])(.+)\0(.*?[\W_])\2", first):
            old, new = f"{match[1]}*", f"{match[3]}*"
            if _expanded(old, new, [each.name for each in inputs]) == pairs:
                pairs = {old: new}
    return " ".join(f"--state {shlex.quote(f'{old}={new}')}" for old, new in pairs.items())


def _offer_values(model: Names, wrong: str) -> str:
    outputs = model.outputs
    near = get_close_matches(wrong, sorted(model.values - {*outputs}), cutoff=0.8)
    return f"the outputs are {_listed(outputs)}" + f"; other values include {_listed(near)}" * bool(
        near
    )


def _listed(names: Iterable[str]) -> str:
    shown = [*map(repr, names)]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED - 3 : -2] = [f"{len(shown) - _MOST_LISTED + 1} more"]
    return ", ".join(shown) or "none"
