"""Gathers many definitions into each SoC's ops-info files, and keeps a list of what was wrong with them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cannery.defs.cpp.sources import Position
from cannery.defs.ops_info import Section, conversion_faults, float_digits, ini_text, is_cpu_only, json_text, sections
from cannery.defs.records import Definition, Source
from cannery.model.errors import DefinitionError, brief
from cannery.model.opdef import OpDef

_PLAIN_SOC = re.compile(r"[\w.+-]{1,64}", re.ASCII)


@dataclass(frozen=True)
class Remark:
    """A built-in operator has no position."""

    severity: Literal["error", "warning"]
    position: Position | None
    message: str


@dataclass(frozen=True)
class _Entry:
    """A section with its text, and why CANN's converter would refuse it."""

    section: Section
    ini: str
    unconverted: list[str]


class OpBuild:
    """Add definitions in the order of their registration, then ask for `files`. A faulty one stops no other."""

    def __init__(self, cann: str, socs: Sequence[str] | None = None, *, source_package: bool = True) -> None:
        float_digits(cann)  # a wrong version is refused before anything is read
        self._cann, self._socs, self._source_package = cann, socs, source_package
        self._first: dict[str, tuple[Position | None, dict[str, _Entry]]] = {}
        self._entries: dict[str, list[_Entry]] = {}
        self.remarks: list[Remark] = []
        self.definitions = 0

    @property
    def sections(self) -> dict[str, list[Section]]:
        """By SoC, in the order of its files."""
        return {soc: [entry.section for entry in entries] for soc, entries in self._entries.items()}

    def add_source(self, source: Source) -> None:
        self.remarks += [Remark("error", problem.position, problem.reason) for problem in source.problems]
        if not (source.definitions or source.problems):
            message = "registers no operator; if its OP_ADD is inside an #if, give the macro with -D"
            self.remarks.append(Remark("warning", Position(source.file, 0), message))
        for definition in source.definitions:
            self._note_rejected_calls(definition)
            self.add(definition.op, definition.position)

    def add(self, op: OpDef, position: Position | None = None) -> None:
        self.definitions += 1
        if is_cpu_only(op):
            return
        if op.name in self._first:
            place = self._first[op.name][0] or "the built-in one"
            message = f"{op.name} is registered again; as in op_build, the first definition ({place}) is listed twice"
            self.remarks.append(Remark("warning", position, message))
        else:
            self._first[op.name] = position, self._checked_entries(op, position)
        for soc, entry in self._first[op.name][1].items():
            self._entries.setdefault(soc, []).append(entry)

    def files(self) -> dict[str, bytes]:
        """Each file's content, by its name."""
        files = {}
        for soc, entries in self._entries.items():
            convertible = [entry.section for entry in entries if not entry.unconverted]
            files[f"aic-{soc}-ops-info.ini"] = "".join(entry.ini for entry in entries).encode()
            files[f"aic-{soc}-ops-info.json"] = json_text(convertible).encode()
        return files

    def _note_rejected_calls(self, definition: Definition) -> None:
        calls = [*definition.calls, *(call for calls in definition.calls_by_soc.values() for call in calls)]
        self.remarks += dict.fromkeys(
            Remark("error", call.position, f"{definition.op.name}: CANN ignores this {call.method}: {call.rejection}")
            for call in calls
            if call.rejection
        )

    def _checked_entries(self, op: OpDef, position: Position | None) -> dict[str, _Entry]:
        try:
            made = sections(op, self._cann, socs=self._socs, source_package=self._source_package)
            by_soc = {soc: _Entry(each, ini_text(each), [*conversion_faults(each)]) for soc, each in made.items()}
        except DefinitionError as error:
            self.remarks.append(Remark("error", position, str(error)))
            return {}
        if not by_soc:
            self.remarks.append(Remark("warning", position, f"{op.name} has no SoC config; name a chip with --soc"))

        usable = {soc: entry for soc, entry in by_soc.items() if _PLAIN_SOC.fullmatch(soc)}
        faults = [f"the SoC name {brief(soc)} cannot be part of a file name" for soc in by_soc if soc not in usable]
        socs_by_fault: dict[str, list[str]] = {}
        for soc, entry in usable.items():
            unconverted = (f"{fault}, so the JSON lacks this operator" for fault in entry.unconverted)
            for fault in (*entry.section.faults, *unconverted):
                socs_by_fault.setdefault(fault, []).append(soc)
        faults += [f"{fault} (on {', '.join(socs)})" for fault, socs in socs_by_fault.items()]
        self.remarks += [Remark("error", position, f"{op.name}: {fault}") for fault in faults]
        return usable
