"""Which cases of an earlier run must go, since their rows no longer give them."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from cannery.cases.outcomes import Outcome
from cannery.cases.reading.name_patterns import is_picked
from cannery.cases.reading.rows import Row
from cannery.cases.reading.table import read_text
from cannery.cases.selection import Selection, Worklist
from cannery.cases.storage.manifest import CaseRecord
from cannery.model.errors import CanneryError
from cannery.model.names import loose_name


def stale_cases(
    cases: Mapping[str, CaseRecord], worklist: Worklist, selection: Selection, load_all: Callable[[], Worklist]
) -> list[str]:
    """Those whose rows are disabled or cannot be read. Rows that fail later on are withdrawn as they fail.

    `load_all` gives the rows that were not picked as well. One that can run keeps its name, whichever shard it is in.
    """
    settled = [item for item in worklist.items if isinstance(item, Outcome)]
    names = {outcome.name for outcome in settled if outcome.place.header != "soc_series"}
    damaged = {outcome.place.path for outcome in settled if outcome.is_fault and outcome.place.header is None}
    # A record has only the name of its file, which files in other folders share. So the text must name the case too.
    mentioned = {(path.name, word) for path in damaged for word in _words_in(path)}
    suspects = [
        name
        for name, record in cases.items()
        if name in names
        or ((record.source, _as_written(name, record)) in mentioned and _is_chosen(name, record, selection))
    ]
    if not suspects:
        return []
    everything = worklist if selection == Selection() else load_all()
    alive = {item.name for item in everything.items if isinstance(item, Row)}
    return [name for name in suspects if name not in alive]


def _is_chosen(name: str, record: CaseRecord, selection: Selection) -> bool:
    has_operator = loose_name(record.operator) in map(loose_name, selection.operators)
    return is_picked(name, selection.names) and (has_operator or not selection.operators)


def _as_written(name: str, record: CaseRecord) -> str:
    return re.sub(r"(_sub)?_case_\d+$", "", name) if record.dialect == "msopst" else name


def _words_in(path: Path) -> set[str]:
    try:
        return set(re.split(r'[\s,;|"]+', read_text(path)))
    except CanneryError:
        return set()
