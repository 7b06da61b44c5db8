"""A folder of goldens against a folder of device dumps."""

import fnmatch
import functools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cannery.cases.cells import parse_cell
from cannery.cases.comparing.dumps import Dumps, entries
from cannery.cases.comparing.outputs import Expected, compare_output
from cannery.cases.comparing.places import CoreShares
from cannery.cases.comparing.results import Comparison, Report
from cannery.cases.comparing.sources import FILE_NAME, declared_by
from cannery.cases.comparing.standards import Standard, Tolerance
from cannery.cases.manifest import CaseRecord, read_cases
from cannery.model.dtypes import DType, as_dtype
from cannery.model.errors import CanneryError, brief, close_match
from cannery.model.socs import PARTS, Platform


@dataclass(frozen=True)
class _Golden:
    index: int
    port: str
    path: Path
    expected: Expected


@dataclass(frozen=True)
class _Case:
    """One folder of goldens: a case, or one rank of it. `dump_names` are those that its dumps may go by."""

    name: str
    folder: Path
    dump_names: tuple[str, ...]
    goldens: list[_Golden]
    op: str | None = None


def compare_folders(
    golden: Path,
    actual: Path,
    standard: Standard,
    *,
    third: Path | None = None,
    names: Sequence[str] = (),
    platform: Platform | None = None,
) -> Report:
    """Every golden needs its output, in each mode that the case was dumped in."""
    cases = _cases(golden, platform)
    if not any(case.goldens for case in cases):
        fault = "holds no goldens" if golden.is_dir() else "is not a folder" if golden.exists() else "is missing"
        return Report([Comparison([f"{golden}: {fault}"], actual=str(actual))])
    for pattern in names:
        if not any(_matches(case.name, pattern) for case in cases):
            raise CanneryError(
                f"no case is named {brief(pattern)}{close_match(pattern, (each.name for each in cases))}"
            )
    chosen = [case for case in cases if not names or any(_matches(case.name, pattern) for pattern in names)]
    dumps, thirds = Dumps(actual), None if third is None else Dumps(third, ("output", "golden"))
    outputs = [each for case in chosen for each in _compare_case(case, standard, actual, dumps, thirds)]
    strays = dumps.unclaimed if not names and all(case.folder != golden for case in cases) else []
    return Report(outputs, [f"{actual}: the dump of {brief(name)} has no golden" for name in strays])


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def _compare_case(
    case: _Case, standard: Standard, root: Path, dumps: Dumps, thirds: Dumps | None
) -> Iterator[Comparison]:
    by_mode = dumps.claim(*case.dump_names) or {"": {}}
    others = next(iter(thirds.claim(*case.dump_names).values()), {}) if thirds else {}
    for mode, files in sorted(by_mode.items()):
        for golden in case.goldens:
            found, third = files.get(golden.index, []), next(iter(others.get(golden.index, [])), None)
            fault = _fault_in(found, golden, root) or (thirds and not third and "the third result is missing")
            result = (
                Comparison([fault])
                if fault
                else compare_output(golden.path, found[0], standard, golden.expected, third)
            )
            yield replace(result, case=case.name, op=case.op, output=golden.port, mode=mode or None)


def _fault_in(files: list[Path], golden: _Golden, root: Path) -> str | None:
    if not files:
        return f"the output is missing: {root} has no dump of output {golden.index} of this case"
    if len(files) > 1:
        return f"{' and '.join(map(str, files))} both claim to be this output; remove the stale one"
    dumped, wanted = declared_by(files[0])[0], golden.expected.dtype
    if (
        dumped
        and wanted
        and dumped is not (DType.float16 if wanted is DType.complex32 else wanted)
        and dumped != wanted
    ):
        return f"{files[0]}: is {dumped}, but the case's output is {wanted}"
    return None


def _cases(root: Path, platform: Platform | None) -> list[_Case]:
    """Those of the manifest, and any other replay folders. `root` may also be one case's folder."""
    if bare := _bare_case(root):
        listed = _listed_cases(root.resolve().parent, platform)
        return [replace(case, folder=root) for case in listed if case.folder == root.resolve()] or [bare]
    listed = _listed_cases(root, platform) if entries(root) else []
    known = {case.folder for case in listed}
    unlisted = (folder for folder in entries(root) if folder not in known and not folder.name.startswith((".", "_")))
    return [*listed, *filter(None, map(_bare_case, unlisted))]


def _bare_case(folder: Path) -> _Case | None:
    names = [(file, FILE_NAME.fullmatch(file.name)) for file in entries(folder)]
    goldens = [
        _Golden(int(name["index"]), f"output {name['index']}", file, Expected())
        for file, name in names
        if name and name["kind"] == "golden" and name["dtype"] != "none"
    ]
    name = folder.resolve().name
    return _Case(name, folder, (name,), sorted(goldens, key=lambda golden: golden.index)) if goldens else None


def _listed_cases(root: Path, platform: Platform | None) -> list[_Case]:
    cases = []
    for name, record in sorted(read_cases(root).items()):
        for rank, folder in enumerate(record.folders):
            is_rank = len(record.folders) > 1 or folder.endswith("_rank0") > name.endswith("_rank0")
            suffix = f"_rank{rank}" * is_rank
            dump_names = (record.row.get("dump_file_prefix", name) + suffix, name + suffix)
            goldens = [*_listed_goldens(record, root / folder, platform)]
            cases.append(_Case(name + suffix, root / folder, dump_names, goldens, record.op))
    return cases


def _listed_goldens(record: CaseRecord, folder: Path, platform: Platform | None) -> Iterator[_Golden]:
    ports = [output.port for output in record.outputs]
    for index, output in enumerate(record.outputs):
        if output.dtype is not None and output.shape is not None:
            shares = functools.partial(_core_shares, record, platform) if index == 0 else dict
            expected = Expected(as_dtype(output.dtype), tuple(output.shape), _row_tolerance(record.row, index), shares)
            member = f"[{ports[:index].count(output.port)}]" * (ports.count(output.port) > 1)
            yield _Golden(index, output.port + member, folder / Path(output.file).name, expected)


def _row_tolerance(row: dict[str, str], index: int) -> Tolerance:
    """The row's (rtol, ptol) and atol for one output. One entry serves all, and one that is no number is left out."""

    def entry(header: str, *, is_pair: bool) -> object:
        with suppress(CanneryError):
            value = parse_cell(row.get(header, "None"))
            if not isinstance(value, tuple) or (is_pair and not any(isinstance(each, tuple) for each in value)):
                return value
            return value[0] if len(value) == 1 else value[index] if index < len(value) else None
        return None

    pair = entry("precision_tolerances", is_pair=True)
    rtol, ptol, *_ = (*(pair if isinstance(pair, tuple) else (pair,)), None, None)
    limits = rtol, entry("absolute_precision", is_pair=False), ptol
    return Tolerance(*(each if isinstance(each, int | float) and 0 <= each < 1e308 else None for each in limits))  # type: ignore[arg-type]


def _core_shares(record: CaseRecord, platform: Platform | None) -> CoreShares:
    """By the tiling for the given chip, or else for each known one."""
    from cannery.cases.binding import bind_row
    from cannery.cases.rows import Row
    from cannery.runtime.api import tiling

    shares = {}
    chips = {f"{platform.soc} with {platform.vector_cores} cores": platform} if platform else PARTS
    for chip in chips:
        with suppress(CanneryError):  # no tiling, or none for this chip
            call = bind_row(Row(Path(record.source), 0, 0, record.row, {}), seed=record.seed).calls[0]
            shares[chip] = tiling(record.op, call.inputs, call.attrs, soc=platform or chip).core_shares
    return shares
