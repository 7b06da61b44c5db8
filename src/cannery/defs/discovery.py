"""Finds files by what they hold, since real definitions are not always named *_def.cpp."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from cannery.defs.cpp.sources import MAX_FILE_BYTES
from cannery.model.errors import CanneryError
from cannery.model.files import files_below

SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++")
HEADER_SUFFIXES = (".h", ".hpp")
_DEFINES = re.compile(rb"\bOP_ADD\s*\(")


def content_of(path: Path) -> bytes:
    """Enough of a file to tell what it is; nothing, if it is not a plain file that can be read."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES)
    except OSError:
        return b""


def has_definition(path: Path) -> bool:
    content = content_of(path).replace(b"\0", b"")  # so that a UTF-16 file is found, and then refused by name
    return b"OP_ADD" in content and _DEFINES.search(content) is not None


def definition_files(paths: Iterable[Path]) -> list[Path]:
    """Each file that is named, and those with an OP_ADD in the folders that are named. None comes twice."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (it also forgives a bad name)
            raise CanneryError(f"{path}: no such file or folder")
        for file in filter(has_definition, files_below(path, SOURCE_SUFFIXES)) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def operator_folder(path: Path) -> Path | None:
    """The folder that holds the op_host of a file's operator, if the file lies in such a layout."""
    return next((folder for folder in path.absolute().parents[:5] if (folder / "op_host").is_dir()), None)
