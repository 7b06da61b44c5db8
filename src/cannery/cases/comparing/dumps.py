"""Finds a case's outputs in a folder of device dumps, under the names of both generations of TTK."""

import re
from collections import defaultdict
from pathlib import Path

from cannery.cases.comparing.sources import FILE_NAME
from cannery.cases.replay import folder_name
from cannery.model.errors import CanneryError

_OLDER_NAME = re.compile(r"(?P<case>.+)_(?P<mode>dyn|cst|bin)_output_(?P<index>\d{1,9})\.bin", re.DOTALL)

ByMode = dict[str, dict[int, list[Path]]]  # and then by index; a later run may have left a second file


def entries(folder: Path) -> list[Path]:
    """What a folder holds; nothing if it is not one."""
    try:
        return sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise CanneryError(f"{folder}: cannot be read: {error.strerror}") from None


class Dumps:
    """`root` may be TTK's `dump` folder, the one above it, or one case's.

    TTK saves its goldens beside the outputs, so a golden stands for an output only if `kinds` says so.
    """

    def __init__(self, root: Path, kinds: tuple[str, ...] = ("output",)) -> None:
        self._by_case: dict[str, ByMode] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
        for folder in dict.fromkeys([root, *entries(root), *entries(root / "dump")]):
            files = entries(folder)
            named = [(file, name) for file in files if (name := FILE_NAME.fullmatch(file.name))]
            kind = next((kind for kind in kinds if any(name["kind"] == kind for _, name in named)), None)
            found = [(folder.resolve().name, file, name) for file, name in named if name["kind"] == kind]
            if folder in (root, root / "dump"):
                found += [(name["case"], file, name) for file in files if (name := _OLDER_NAME.fullmatch(file.name))]
            for case, file, name in found:
                self._by_case[folder_name(case)][name["mode"] or ""][int(name["index"])].append(file)
        self._unclaimed = set(self._by_case)

    def claim(self, *names: str) -> ByMode:
        """The outputs under the first of a case's names that has any."""
        for key in map(folder_name, names):
            if key in self._by_case:
                self._unclaimed.discard(key)
                return self._by_case[key]
        return {}

    @property
    def unclaimed(self) -> list[str]:
        return sorted(self._unclaimed)
