"""The stage format: the IR after every pass, and a page that steps through it."""

import json
import re
from collections import Counter
from pathlib import Path

from milliner.dialects.navigate import descendants
from milliner.dialects.program import Program

STAGES_FOLDER = "_tmp"
PAGE = "index.html"

_TEMPLATE = Path(__file__).with_name("stages.html")


class StageWriter:
    """Writes stage files into `folder`. Each large constant is stored once, beside them."""

    def __init__(self, package: str, folder: Path) -> None:
        self.package, self.folder = package, folder
        self._stages: list[dict[str, object]] = []
        self._lines: dict[str, int] = {}
        self._last_text = ""
        folder.mkdir()

    def add_program(self, program: Program, name: str, seconds: float | None) -> None:
        with program.active():
            counts = Counter(each.name for each in descendants(program.operation)[1:])
            # Aliases such as #map7 are renumbered by every pass, which would hide the differences.
            text = program.operation.get_asm(use_local_scope=True) + "\n"
        program.save_constants(self.folder)
        self._add(name, ".mlir", text, counts, seconds)

    def add_listing(self, name: str, source: Path, seconds: float | None = None) -> None:
        """Add LLVM IR or assembly, whose instructions count as its ops."""
        text = source.read_text(encoding="utf-8")
        pattern = (
            r"^  (?:%\S+ = )?(?:tail )?([a-z]+)" if source.suffix == ".ll" else r"^\t([a-z][\w.]*)"
        )
        counts = Counter(re.findall(pattern, text, re.MULTILINE))
        self._add(name, source.suffix, text, counts, seconds)

    def _add(
        self, name: str, suffix: str, text: str, counts: Counter[str], seconds: float | None
    ) -> None:
        stem = re.sub(r"[^\w.-]+", "-", re.sub(r"\{.*?\}", "", name)).strip("-")[:100]
        file = f"{len(self._stages):02}_{stem}{suffix}"
        (self.folder / file).write_text(text, encoding="utf-8")
        lines = None  # Numbers in the table of lines; None if nothing changed.
        if text != self._last_text:
            lines = [self._lines.setdefault(line, len(self._lines)) for line in text.splitlines()]
        self._last_text = text
        self._stages.append(
            {"name": name, "file": file, "seconds": seconds, "counts": counts, "lines": lines}
        )

    def write_page(self) -> None:
        data = {"package": self.package, "stages": self._stages, "lines": list(self._lines)}
        # Without "<", no text can end the script element that holds it.
        embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        page = _TEMPLATE.read_text(encoding="utf-8").replace("/*DATA*/", embedded)
        (self.folder / PAGE).write_text(page, encoding="utf-8")
