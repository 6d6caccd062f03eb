"""The files by which build tools and other languages use a package."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from milliner.dialects.errors import InputError
from milliner.package.bindings import linkers
from milliner.package.bindings.built import Built
from milliner.package.bindings.language import Language, notice
from milliner.package.bindings.python import PYTHON
from milliner.package.bindings.rust import RUST
from milliner.package.publish import Entry
from milliner.package.settle import settled

__all__ = ["Built", "Language", "companions", "languages_named", "require_writable"]

_LANGUAGES = {each.name: each for each in (PYTHON, RUST)}


def languages_named(names: str | Iterable[str] | None) -> list[Language]:
    """From one name, several with commas, or a list of either."""
    listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    words = [x.strip() for each in listed if each is not None for x in str(each).split(",")]
    if unknown := [word for word in words if word.lower() not in _LANGUAGES]:
        raise InputError(f"there are bindings for 'python' and 'rust', but not {unknown[0]!r}")
    return [each for name, each in _LANGUAGES.items() if name in map(str.lower, words)]


def require_writable(languages: Sequence[Language], name: str, folder: Path) -> None:
    """Refuse, before a long compilation, what would not work or would replace a user's files."""
    for language in languages:
        if name in language.taken_names:
            reason = f"{language.name.title()} has its own use for {name!r}"
            raise InputError(f"{reason}: give the package another name, such as '{name}_model'")
        with settled(folder, name):
            if not _is_free(place := folder / language.name, language, name):
                reason = f"this holds something other than bindings for {name!r}"
                raise InputError(f"{reason}: move it, or build into another folder", str(place))


def _is_free(place: Path, language: Language, name: str) -> bool:
    project = place / language.project_file
    if project.is_file():
        return notice(name).encode() in project.read_bytes()
    return not any(each.is_file() for each in (place, *place.rglob("*")))


def companions(package: Built, languages: Sequence[Language], folder: Path) -> dict[str, Entry]:
    """What goes into `folder` with the package."""
    files = linkers.files(package, folder)
    for language in languages:
        files |= {f"{language.name}/{path}": x for path, x in language.files(package).items()}
    return files
