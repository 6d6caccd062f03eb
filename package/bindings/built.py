"""A package that is linked but not yet in its place, as the writers of bindings see it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from milliner.package.manifest import Manifest
from milliner.package.platform import System


@dataclass(frozen=True)
class Built:
    header: Path
    libraries: Mapping[str, str]  # The files beside the header, by kind.
    weights: str | None  # The file beside them, if they are external.
    system: System
    described_version: str

    @property
    def name(self) -> str:
        return self.header.stem

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.read(self.header)

    @property
    def version(self) -> str:
        """Three numbers, which every tool takes: those that the described version starts with."""
        given = re.match(r"v?((?:\d{1,9}(?!\d)\.?){0,3})", self.described_version, re.ASCII)
        assert given
        numbers = [*filter(None, given[1].split(".")), "0", "0", "0"]
        return ".".join(str(int(each)) for each in numbers[:3])
