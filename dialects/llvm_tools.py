"""Running the tools that are installed with Milliner."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from milliner.dialects.errors import MillinerError
from milliner.dialects.llvm_library import SEARCH_PATH, folder_of


class BuildError(MillinerError, RuntimeError):
    """A package could not be built or written."""


def run_tool(
    command: Sequence[str | Path],
    name: str,
    folder: Path | None = None,
    settings: Mapping[str, str] = {},
    text: str = "",
) -> subprocess.CompletedProcess[str]:
    """Run a tool on `text`. A user's CPATH, LINK and the like are meant for other compilers."""
    # The user's libraries still count, after ours: the C++ library may be among them.
    libraries = filter(None, [str(folder_of("llvm") / "lib"), os.environ.get(SEARCH_PATH)])
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env={SEARCH_PATH: os.pathsep.join(libraries), **settings},
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise BuildError(f"cannot start {name}: {error.strerror}", str(command[0])) from None


def require_success(finished: subprocess.CompletedProcess[str], name: str) -> None:
    if not (status := finished.returncode):
        return
    said = finished.stderr.partition("PLEASE submit")[0].strip()
    ending = f"status {status}" if status > 0 else signal.strsignal(-status)
    if status == -signal.SIGXFSZ:
        said = "a file grew past the limit on file size: raise it with ulimit -f"
    elif status == -signal.SIGKILL:
        said = "it was killed, perhaps for want of memory"
    raise BuildError(f"{name} failed: {said or ending}")
