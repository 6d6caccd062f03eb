"""The folder where work is kept between runs."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`MILLINER_CACHE_DIR`, or `milliner` in the user's cache."""
    if chosen := os.environ.get("MILLINER_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "milliner"
