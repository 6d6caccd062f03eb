"""The files by which build tools and other languages use a package."""

from pathlib import Path

from milliner.package.bindings import linkers
from milliner.package.bindings.built import Built
from milliner.package.publish import Entry

__all__ = ["Built", "companions"]


def companions(package: Built, folder: Path) -> dict[str, Entry]:
    """What goes into `folder` with the package."""
    return linkers.files(package, folder)
