"""What `-lNAME`, `pkg-config NAME` and `find_package(NAME)` look for. None holds a full path."""

import os
from collections.abc import Iterator
from pathlib import Path

from milliner.package.bindings.built import Built
from milliner.package.publish import Entry, Symlink

# With one of these in the folder, `-L` would hide the system's from the compiler.
_SYSTEM_LIBRARIES = ("System", "c", "dl", "gcc", "gcc_eh", "gcc_s", "m", "pthread", "rt", "util")
_HERE = "${CMAKE_CURRENT_LIST_DIR}"


def files(package: Built, folder: Path) -> dict[str, Entry]:
    links = _links(package, folder)
    texts = {
        f"{package.name}.pc": _pkg_config(package, links),
        f"{package.name}Config.cmake": _cmake(package),
    }
    written = {name: "\n".join([*lines, ""]).encode() for name, lines in texts.items()}
    version = _cmake_version(package).encode() if package.described_version else None
    return {**links, **written, f"{package.name}ConfigVersion.cmake": version}


def _links(package: Built, folder: Path) -> dict[str, Entry]:
    """`libNAME.so` and the like. One from an earlier build goes, or `-l` might take stale code."""
    system, links = package.system, dict[str, Entry]()
    if system.os == "windows" or package.name in _SYSTEM_LIBRARIES:
        return links
    for suffix in filter(None, (system.dynamic_suffix, system.static_suffix)):
        library = package.name + suffix
        link = folder / f"lib{library}"
        if not os.path.lexists(link) or (link.is_symlink() and link.readlink() == Path(library)):
            links[link.name] = Symlink(library) if library in package.libraries.values() else None
    return links


def _pkg_config(package: Built, links: dict[str, Entry]) -> Iterator[str]:
    name, libraries = package.name, package.libraries
    linked = libraries.get("import") or libraries.get("dynamic") or libraries["static"]
    if links.get(f"lib{linked}") or linked == f"{name}.lib":
        flags = ["-L${libdir}", f"-l{name}"]
    else:  # By its file's name, which Apple's linker does not search for.
        is_apple = package.system.is_apple
        flags = [f"${{libdir}}/{linked}"] if is_apple else ["-L${libdir}", f"-l:{linked}"]
    needed = [f"-l{each}" for each in package.system.libraries]
    if "dynamic" not in libraries:
        flags += needed
    elif "import" not in libraries:
        flags.append("-Wl,-rpath,${libdir}")
    yield from ("# Written by Milliner.", "libdir=${pcfiledir}", "includedir=${pcfiledir}")
    if package.weights:
        yield f"weights=${{pcfiledir}}/{package.weights}"
    yield ""
    yield f"Name: {name}"
    yield f"Description: The HAT package {name}"
    yield f"Version: {package.version}"
    yield "Cflags: -I${includedir}"
    yield f"Libs: {' '.join(flags)}"
    yield f"Libs.private: {' '.join(needed)}"


def _cmake(package: Built) -> Iterator[str]:
    name, libraries = package.name, package.libraries
    target = f"{name}::{name}"
    yield f"# Written by Milliner. After find_package({name}), link with {target}."
    yield f"set({name}_VERSION {package.version})"
    if package.weights:
        yield f'set({name}_WEIGHTS "{_HERE}/{package.weights}")'
    yield from (f"if(TARGET {target})", "  return()", "endif()")
    if dynamic := libraries.get("dynamic"):
        if "import" in libraries:
            linking = {"IMPORTED_IMPLIB": f"{_HERE}/{libraries['import']}"}
        else:
            linking = {"IMPORTED_SONAME": "@rpath/" * package.system.is_apple + dynamic}
        yield from _imported(target, "SHARED", dynamic, linking)
        target += "_static"
    if static := libraries.get("static"):
        linking = {"INTERFACE_LINK_LIBRARIES": ";".join(package.system.libraries)}
        yield from _imported(target, "STATIC", static, linking)


def _cmake_version(package: Built) -> str:
    """It serves a request for the same or an earlier version, of the same first number."""
    return f"""\
# Written by Milliner.
set(PACKAGE_VERSION {package.version})
if(PACKAGE_FIND_VERSION_MAJOR EQUAL {package.version.partition(".")[0]}
   AND PACKAGE_FIND_VERSION VERSION_LESS_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"""


def _imported(target: str, kind: str, file: str, linking: dict[str, str]) -> Iterator[str]:
    places = {"IMPORTED_LOCATION": f"{_HERE}/{file}", "INTERFACE_INCLUDE_DIRECTORIES": _HERE}
    yield from ("", f"add_library({target} {kind} IMPORTED)")
    yield f"set_target_properties({target} PROPERTIES"
    yield "\n".join(f'  {key} "{value}"' for key, value in (places | linking).items()) + ")"
