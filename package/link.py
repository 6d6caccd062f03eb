"""Making libraries of object files."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from milliner.package import sysroot, toolchain
from milliner.package.platform import System


@dataclass(frozen=True)
class Linker:
    """Links `objects`, which are in `folder`, with the runtime in `root`."""

    name: str
    system: System
    folder: Path
    root: Path
    objects: Sequence[str]
    exports: Sequence[str]
    private: Sequence[str]  # The symbols that the objects share among themselves.

    def dynamic(self, library: str, import_library: str | None) -> None:
        if self.system.os == "windows":
            self._dll(library, import_library)
        elif self.system.is_apple:
            target = f"{self.system.architecture}-macos.11.0"
            options = ("-fstrip", "-install_name", f"@rpath/{library}", f"-femit-bin={library}")
            inputs = (*self.objects, self.root / sysroot.RUNTIME)
            toolchain.zig_library(target, *inputs, *options, folder=self.folder)
        else:
            options = ("-shared", "-soname", library, "-o", library, "--no-undefined", "-Bsymbolic")
            hardened = ("-znow", "-znoexecstack", "--eh-frame-hdr", "--hash-style=both")
            support = [self.root / name for name in (sysroot.RUNTIME, *sysroot.GLIBC_LIBRARIES)]
            toolchain.zig(
                "ld.lld", *options, *hardened, *self.objects, *support, folder=self.folder
            )

    def _dll(self, library: str, import_library: str | None) -> None:
        (self.folder / "exports.def").write_text("\n".join(["EXPORTS", *self.exports]) + "\n")
        options = ("/dll", "/nodefaultlib", "/entry:milliner_dll_main", "/def:exports.def")
        outputs = ("/Brepro", f"/out:{library}", f"/implib:{import_library}")
        support = [self.root / name for name in (sysroot.DLL_RUNTIME, *sysroot.WINDOWS_LIBRARIES)]
        toolchain.zig("lld-link", *options, *outputs, *self.objects, *support, folder=self.folder)

    def static(self, library: str) -> None:
        """Hidden symbols still clash in a static link, so each gets the package's name."""
        shutil.copyfile(self.root / sysroot.RUNTIME, self.folder / sysroot.RUNTIME)
        hidden = (self.root / sysroot.RUNTIME_SYMBOLS).read_text().split()
        hidden += [self.system.mangle(name) for name in self.private]
        prefix = self.system.mangle(self.name)
        renames = "".join(f"{symbol} {prefix}.{symbol}\n" for symbol in hidden)
        (self.folder / "renames").write_text(renames)
        kind = (
            "darwin" if self.system.is_apple else "coff" if self.system.os == "windows" else "gnu"
        )
        members = (*self.objects, sysroot.RUNTIME)
        toolchain.llvm("llvm-ar", "rcsD", f"--format={kind}", library, *members, folder=self.folder)
        toolchain.llvm("llvm-objcopy", "--redefine-syms=renames", library, folder=self.folder)
