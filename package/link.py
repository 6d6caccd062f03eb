"""Making libraries of object files."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from milliner.package import sysroot, toolchain
from milliner.package.exports import Contents
from milliner.package.platform import System


@dataclass(frozen=True)
class Linker:
    """Links `objects`, which are in `folder`, with the runtime, which is in `root`."""

    contents: Contents
    system: System
    folder: Path
    root: Path
    objects: Sequence[str]
    hidden: Sequence[str]  # The symbols that the objects share, but the library does not export.

    def link(self, libraries: Mapping[str, str]) -> None:
        with ThreadPoolExecutor() as pool:
            static = libraries.get("static")
            archive = pool.submit(self._static, static) if static else None
            if "import" in libraries:
                self._dll(libraries["dynamic"], libraries["import"])
            elif "dynamic" in libraries:
                (self._dylib if self.system.is_apple else self._shared_object)(libraries["dynamic"])
            if archive:
                archive.result()

    def _support(self, *names: str) -> list[Path]:
        optional = [sysroot.WEIGHTS_RUNTIME] if self.contents.weights_file else []
        optional += [sysroot.VERSIONS_RUNTIME] if self.contents.versions else []
        return [self.root / name for name in (*optional, *names)]

    def _shared_object(self, library: str) -> None:
        options = ("-shared", "-soname", library, "-o", library, "--no-undefined", "-Bsymbolic")
        hardened = ("-znow", "-znoexecstack", "--eh-frame-hdr", "--hash-style=both")
        support = self._support(sysroot.RUNTIME, *sysroot.GLIBC_LIBRARIES)
        toolchain.zig("ld.lld", *options, *hardened, *self.objects, *support, folder=self.folder)

    def _dylib(self, library: str) -> None:
        target = f"{self.system.architecture}-macos.11.0"
        options = ("-fstrip", "-install_name", f"@rpath/{library}", f"-femit-bin={library}")
        support = self._support(sysroot.RUNTIME)
        toolchain.zig_library(target, *self.objects, *support, *options, folder=self.folder)

    def _dll(self, library: str, import_library: str) -> None:
        names = [*self.contents.service_names, *(export.name for export in self.contents.exports)]
        names += filter(None, (export.stable_name for export in self.contents.exports))
        (self.folder / "exports.def").write_text("EXPORTS\n" + "".join(f'"{n}"\n' for n in names))
        options = ("/dll", "/nodefaultlib", "/entry:milliner_dll_main", "/def:exports.def")
        outputs = ("/Brepro", f"/out:{library}", f"/implib:{import_library}")
        support = self._support(sysroot.DLL_RUNTIME, *sysroot.WINDOWS_LIBRARIES)
        toolchain.zig("lld-link", *options, *outputs, *self.objects, *support, folder=self.folder)

    def _static(self, library: str) -> None:
        """Hidden symbols still clash in a static link, so each gets the package's name."""
        hidden = (self.root / sysroot.RUNTIME_SYMBOLS).read_text().split()
        hidden += map(self.system.mangle, self.hidden)
        prefix = self.system.mangle(self.contents.name)
        renames = "".join(f"{symbol} {prefix}.{symbol}\n" for symbol in hidden)
        (self.folder / "renames").write_text(renames)
        kind = (
            "darwin" if self.system.is_apple else "coff" if self.system.os == "windows" else "gnu"
        )
        members = [*map(Path, self.objects), *self._support(sysroot.RUNTIME)]
        toolchain.llvm("llvm-ar", "rcsD", f"--format={kind}", library, *members, folder=self.folder)
        toolchain.llvm("llvm-objcopy", "--redefine-syms=renames", library, folder=self.folder)
