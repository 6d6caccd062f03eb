"""Compares two listings symbol by symbol, without regard to names, numbering or order."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_SYMBOL = re.compile(r"^\t\.type\t\"?([^\n\"]+)\"?,[@%](?:function|object)", re.MULTILINE)
_POOLED = re.compile(r"^(\.LCPI\d+_\d+):.*\n((?:\t\.(?!text|section|p2align)\w+\t.*\n)+)", re.M)
_COMMENT = re.compile(r'(?://|#(?!\S))[^"\n]*$', re.MULTILINE)  # On AArch64, #16 is a number.
# Names hash the IR that they came from, which can change while the code does not.
_HASH = re.compile(r"_[0-9a-f]{8}(?:[0-9a-f]{8})?(?![0-9a-f])")
_SERIAL = re.compile(r"(?<=[a-z])\.\d+\b")


@dataclass(frozen=True)
class Change:
    name: str
    old: list[str]
    new: list[str]

    def __str__(self) -> str:
        if not self.old or not self.new:
            return f"{self.name}: {'new' if self.new else 'gone'}, {len(self.old + self.new)} lines"
        return f"{self.name}: {len(self.old)} -> {len(self.new)} lines"

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        diff = difflib.unified_diff(self.old, self.new, "base", "working tree", lineterm="")
        for suffix, lines in (("base.s", self.old), ("new.s", self.new), ("diff", diff)):
            (folder / f"{self.name}.{suffix}").write_text("".join(f"{x}\n" for x in lines))


def changes(old_listing: str, new_listing: str) -> Iterator[Change]:
    """Equal code cancels out. The rest is paired by name, or else by kind and in order."""
    old, new = _symbols(old_listing), _symbols(new_listing)
    for name, code in list(new.items()):
        twins = (other for other in (name, *old) if old.get(other) == code)
        if (twin := next(twins, None)) is not None:
            del old[twin], new[name]
    for name, code in new.items():
        alike = (x for x in old if x not in new and _anonymous(x) == _anonymous(name))
        yield Change(name, old.pop(name if name in old else next(alike, ""), []), code)
    yield from (Change(name, code, []) for name, code in old.items())


def _symbols(listing: str) -> dict[str, list[str]]:
    """The lines of each function, with the constants of its pool, and of each piece of data."""
    pools = dict(_POOLED.findall(listing))
    _, *parts = _SYMBOL.split(listing)
    found = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        code = re.split(r"\n\t\.size\t", text, maxsplit=1)[0]
        labels = dict.fromkeys(re.findall(r"\.LCPI\d+_\d+", code))
        code += "".join(f"\n{label}:\n{pools.get(label, '')}" for label in labels)
        code = re.sub(r"(\.L(?:BB|CPI|JTI|func_end|tmp))\d+", r"\1", _COMMENT.sub("", code))
        found[name] = [line.rstrip() for line in _anonymous(code).splitlines() if line.strip()]
    return found


def _anonymous(text: str) -> str:
    return _SERIAL.sub("", _HASH.sub("", text))
