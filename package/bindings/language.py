"""What the writers of bindings have in common."""

from collections.abc import Callable, Container, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from milliner.package.bindings.built import Built
from milliner.package.manifest import Signature
from milliner.package.publish import Entry


class Language(NamedTuple):
    name: str  # And that of its folder.
    library: str  # The kind that it needs.
    project_file: str  # It has the `notice`.
    taken_names: Container[str]  # A package cannot have these.
    files: Callable[[Built], Mapping[str, Entry]]


def notice(name: str) -> str:
    return f"Milliner wrote this for the package {name}, and the next build replaces it."


def usable(names: Iterable[str], reserved: Container[str]) -> dict[str, str]:
    """Each name, or if it is reserved, itself with underscores after it."""
    chosen = {name: name for name in names}
    for name in [each for each in chosen if each in reserved]:
        other = name
        while other in reserved or other in chosen.values():
            other += "_"
        chosen[name] = other
    return chosen


def named_functions(package: Built, reserved: Container[str]) -> dict[str, Signature]:
    """As in `milliner.load`: the first of a base name goes by it, and the others by full names."""
    functions = package.manifest.functions
    taken, named = {each.name for each in functions}, dict[str, Signature]()
    for each in functions:
        is_first = each.base_name and each.base_name not in taken and each.base_name not in named
        named[each.base_name if is_first else each.name] = each
    return dict(zip(usable(named, reserved).values(), named.values(), strict=True))


def render(template: str, package: Built, **values: Any) -> bytes:
    loaded = _templates().get_template(f"{template}.j2")
    text: str = loaded.render(package=package, notice=notice(package.name), **values)
    return text.encode()


@cache
def _templates() -> Any:
    import jinja2  # It takes a while, and most builds have no bindings.

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
