"""Where a package runs."""

from __future__ import annotations

import platform
import sys
from enum import Enum, auto
from typing import NamedTuple

from milliner.dialects.errors import InputError, UnsupportedError


class Platform(Enum):
    """What a package is built for. Any but `HOST` is a cross build."""

    HOST = auto()
    WINDOWS = auto()
    LINUX = auto()
    MACOS = auto()
    MACOS_ARM64 = auto()
    ANDROID = auto()
    IOS = auto()
    RASPBIAN = auto()

    @property
    def os(self) -> str:
        return _SYSTEMS[self][0]

    @property
    def architecture(self) -> str:
        """The one to build for when no target names another."""
        return _SYSTEMS[self][1]

    def system(self, architecture: str) -> System:
        fixed = self is Platform.MACOS_ARM64 or (self, architecture) == (self.RASPBIAN, "x86_64")
        if fixed and architecture != self.architecture:
            raise InputError(f"{self.name} does not run on the target's {architecture} processor")
        if (self.os, architecture) not in _TRIPLES:
            raise UnsupportedError(f"packages for {self.os} on {architecture} are not supported")
        return System(self.os, architecture)


_SYSTEMS = {
    Platform.HOST: (
        "macos" if sys.platform == "darwin" else "linux",
        platform.machine().replace("arm64", "aarch64"),
    ),
    Platform.WINDOWS: ("windows", "x86_64"),
    Platform.LINUX: ("linux", "x86_64"),
    Platform.MACOS: ("macos", "x86_64"),
    Platform.MACOS_ARM64: ("macos", "aarch64"),
    Platform.ANDROID: ("android", "aarch64"),
    Platform.IOS: ("ios", "aarch64"),
    Platform.RASPBIAN: ("linux", "arm"),
}

# Each names the oldest system, and the plainest processor, that packages run on.
_TRIPLES = {
    ("linux", "x86_64"): "x86_64-unknown-linux-gnu",
    ("linux", "aarch64"): "aarch64-unknown-linux-gnu",
    ("linux", "arm"): "armv6kz-unknown-linux-gnueabihf",
    ("windows", "x86_64"): "x86_64-pc-windows-msvc",
    ("macos", "x86_64"): "x86_64-apple-macosx11.0.0",
    ("macos", "aarch64"): "arm64-apple-macosx11.0.0",
    ("android", "aarch64"): "aarch64-unknown-linux-android24",
    ("android", "x86_64"): "x86_64-unknown-linux-android24",
    ("ios", "aarch64"): "arm64-apple-ios13.0.0",
}


class System(NamedTuple):
    """An operating system on an architecture."""

    os: str
    architecture: str

    @property
    def triple(self) -> str:
        return _TRIPLES[self.os, self.architecture]

    @property
    def is_apple(self) -> bool:
        return self.os in ("macos", "ios")

    @property
    def hat_os(self) -> str:
        """HAT knows only three systems."""
        return {"android": "linux", "ios": "macos"}.get(self.os, self.os)

    @property
    def dynamic_suffix(self) -> str | None:
        return {"linux": ".so", "windows": ".dll", "macos": ".dylib"}.get(self.os)

    @property
    def static_suffix(self) -> str:
        return ".lib" if self.os == "windows" else ".a"

    @property
    def libraries(self) -> tuple[str, ...]:
        """Those that a static link needs besides the C library."""
        return {"linux": ("m", "pthread"), "android": ("m",)}.get(self.os, ())

    def mangle(self, name: str) -> str:
        """What object files call a C name."""
        return f"_{name}" if self.is_apple else name
