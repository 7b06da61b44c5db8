"""The limits that a case's row sets for each of its outputs."""

import math
from collections.abc import Callable

from cannery.cases.cells import parse_cell
from cannery.cases.comparing.standards import Tolerance
from cannery.model.errors import CanneryError


def row_tolerances(row: dict[str, str], ports: list[str]) -> list[Tolerance]:
    """One for each tensor, of which `ports` names the port. What is no limit leaves the standard's own."""
    pairs = _per_tensor(row.get("precision_tolerances"), ports, _is_pair)
    atols = _per_tensor(row.get("absolute_precision"), ports, lambda entry: not isinstance(entry, tuple))
    tolerances = []
    for pair, atol in zip(pairs, atols, strict=True):
        rtol, ptol, *_ = (*pair, None, None) if isinstance(pair, tuple) else (pair, None)
        tolerances.append(Tolerance(rtol=_limit(rtol), atol=_limit(atol), ptol=_limit(ptol)))
    return tolerances


def _is_pair(entry: object) -> bool:
    return not isinstance(entry, tuple) or not any(isinstance(each, tuple) for each in entry)


def _limit(entry: object) -> float | None:
    return entry if isinstance(entry, int | float) and 0 <= entry < math.inf else None


def _per_tensor(cell: str | None, ports: list[str], is_single: Callable[[object], bool]) -> list[object]:
    """A cell has an entry for each port or for each tensor. One serves all, and too few are padded."""

    def spread(value: object, count: int) -> list[object]:
        entries = list(value) if isinstance(value, tuple) and not is_single(value) else [value]
        return entries * count if len(entries) == 1 else [*entries, *[None] * count][:count]

    try:
        value = parse_cell(cell) if cell else None
    except CanneryError:
        value = None
    if isinstance(value, tuple) and len(value) == len(ports) > len(set(ports)):
        return spread(value, len(ports))
    by_port = zip(dict.fromkeys(ports), spread(value, len(set(ports))), strict=True)
    return [each for port, entry in by_port for each in spread(entry, ports.count(port))]
