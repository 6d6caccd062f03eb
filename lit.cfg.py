"""Configures lit for the `.mlir` tests under `test/`. Run them with `lit test`."""

import os
import sys
from pathlib import Path

import lit.formats

root = Path(__file__).parent
config = globals()["config"]  # lit puts it there.

config.name = "Milliner"
config.suffixes = [".mlir"]
config.excludes = [".venv", "build", "out"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(root)
config.test_exec_root = str(root / "build" / "lit")
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
config.substitutions.append(("FileCheck", "filecheck"))
