"""Calling a package from a C program, natively or under an emulator."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support.packages import STRICT, run, tool

from milliner.package.manifest import Manifest
from milliner.package.platform import Platform
from milliner.package.sysroot import WINDOWS_LIBRARIES, sysroot
from milliner.package.toolchain import llvm, zig, zig_headers

# It declares what it uses of the C library, so that it needs no platform's headers.
_CLIENT = """
#include "{header}"
#include <stddef.h>
void *fopen(const char *, const char *);
size_t fread(void *, size_t, size_t, void *);
size_t fwrite(const void *, size_t, size_t, void *);
int fclose(void *);
void exit(int);
int _fltused;
{buffers}
int main(void) {{
  int status = 0;
  void *in = fopen("in.bin", "rb"), *out = fopen("out.bin", "wb");
  {reads}
  for (int call = 0; call < {calls}; call++) {call};
  {writes}
  fclose(out);
  return status;
}}
void start(void) {{ exit(main()); }}
"""


@dataclass(frozen=True)
class Emulated:
    platform: Platform
    target: str
    triple: str
    emulator: str = ""
    loader: str = ""
    cpu: str = ""


SYSTEMS = {
    "baseline": Emulated(Platform.LINUX, "HOST", "x86_64-linux-gnu"),
    "windows": Emulated(Platform.WINDOWS, "HOST", "x86_64-pc-windows-msvc", "wine"),
    "aarch64": Emulated(
        Platform.LINUX,
        "neoverse-n1",
        "aarch64-linux-gnu",
        "qemu-aarch64",
        "ld-linux-aarch64.so.1",
        "neoverse-n1",
    ),
    "arm": Emulated(
        Platform.RASPBIAN,
        "HOST",
        "arm-linux-gnueabihf",
        "qemu-arm",
        "ld-linux-armhf.so.3",
        "cortex-a7",
    ),
}


def require(system):
    if system.triple.startswith("x86_64") and Platform.HOST.architecture != "x86_64":
        pytest.skip("this machine does not run x86-64 code")
    if system.emulator:
        tool(system.emulator)
    if system.loader and not Path("/usr", system.triple, "lib/crt1.o").exists():
        pytest.skip(f"the C library for {system.triple} is not installed")


def call_from_c(system, hat, function, values, calls=1, env=None):
    """Returns the finished process, and the arguments as the function left them."""
    folder, manifest = hat.parent, Manifest.read(hat)
    signature = next(f for f in manifest.functions if function in (f.name, f.base_name))
    pairs = list(zip(signature.arguments, values, strict=True))
    values = [np.asarray(value, argument.dtype) for argument, value in pairs]
    passed = ", ".join(f"a{n}" + "[0]" * (not each.pointers) for n, (each, _) in enumerate(pairs))
    source = _CLIENT.format(
        header=hat.name,
        buffers="\n".join(
            f"static {a.element} a{n}[{np.size(v)}];" for n, (a, v) in enumerate(pairs)
        ),
        reads=" ".join(
            f"if (!fread(a{n}, sizeof a{n}, 1, in)) return 99;\n" for n in range(len(pairs))
        ),
        writes=" ".join(f"fwrite(a{n}, sizeof a{n}, 1, out);" for n in range(len(pairs))),
        call="status = " * signature.is_graph + f"{function}({passed})",
        calls=calls,
    )
    (folder / "client.c").write_text(source)
    (folder / "in.bin").write_bytes(b"".join(value.tobytes() for value in values))
    command = link_client(system, folder, manifest.library)
    finished = run(*command, cwd=folder, check=False, env={**os.environ, **(env or {})})
    data, results = (folder / "out.bin").read_bytes(), []
    for value in values if data else ():
        results.append(np.frombuffer(data[: value.nbytes], value.dtype).reshape(value.shape))
        data = data[value.nbytes :]
    return finished, results


def link_client(system, folder, library):
    """Build `client.c` with no compiler's support library, and return how to run it."""
    options = ("-std=c99", *STRICT, "-ffreestanding", "-nostdlibinc", "-isystem", zig_headers())
    zig(
        "clang",
        f"--target={system.triple}",
        *options,
        "-c",
        "client.c",
        "-o",
        "client.o",
        folder=folder,
    )
    if system.platform is Platform.WINDOWS:
        return _link_for_windows(folder, library)
    if not system.emulator:
        run(
            tool("cc"),
            "client.o",
            library,
            "-lm",
            "-lpthread",
            "-o",
            "client",
            f"-Wl,-rpath,{folder}",
            cwd=folder,
        )
        return ["./client"]
    root = Path("/usr", system.triple)
    startup = [root / "lib" / name for name in ("crt1.o", "crti.o", "crtn.o")]
    libraries = [library, root / "lib/libm.so.6", root / "lib/libc.so.6"]
    options = (
        "--dynamic-linker",
        f"/lib/{system.loader}",
        "--allow-shlib-undefined",
        "-rpath",
        folder,
    )
    zig("ld.lld", *startup, "client.o", *libraries, *options, "-o", "client", folder=folder)
    return [system.emulator, "-cpu", system.cpu, "-L", root, "client"]


def _link_for_windows(folder, library):
    root = sysroot(Platform.WINDOWS.system("x86_64"), folder)
    imports = {
        "ucrtbase": ["fopen", "fread", "fwrite", "fclose", "exit", "atexit == _crt_atexit"],
        "kernel32": ["GetModuleHandleA", "Sleep"],
    }
    libraries = [library.with_suffix(".lib"), *(root / name for name in WINDOWS_LIBRARIES)]
    for dll, names in imports.items():
        (folder / "more.def").write_text("\n".join([f"LIBRARY {dll}.dll", "EXPORTS", *names]))
        libraries.append(f"more_{dll}.lib")
        llvm(
            "llvm-dlltool",
            "-m",
            "i386:x86-64",
            "-d",
            "more.def",
            "-l",
            libraries[-1],
            folder=folder,
        )
    options = ("/entry:start", "/subsystem:console", "/nodefaultlib", "/out:client.exe")
    zig("lld-link", *options, "client.o", *libraries, folder=folder)
    return ["wine", "client.exe"]
