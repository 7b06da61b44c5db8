"""What a comparison finds."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cannery.model.dtypes import DType
from cannery.model.shapes import Shape


class Diagnosis(NamedTuple):
    """A usual kernel fault that the errors fit. docs/comparing.md lists the kinds."""

    kind: str
    sentence: str


class WrongElement(NamedTuple):
    coordinates: Shape
    golden: float
    actual: float
    ulps: float

    def __str__(self) -> str:
        off = "" if self.ulps == float("inf") else f" ({self.ulps:,.{0 if self.ulps > 99 else 1}f} ULP)"
        return f"{list(self.coordinates)}: expected {self.golden}, got {self.actual}{off.replace('.0 ', ' ')}"


class UlpBin(NamedTuple):
    """How many elements, right and wrong by the rule, are more than the last bin's ULPs off and at most `up_to`."""

    up_to: float
    right: int
    wrong: int


@dataclass(frozen=True)
class ErrorMap:
    """The tensor as a matrix of `shape`, cut into cells of `cell`. `wrong` counts the wrong elements in each."""

    shape: tuple[int, int]
    cell: tuple[int, int]
    wrong: list[list[int]]
    is_sampled: bool


@dataclass(frozen=True)
class Explanation:
    """Where and how an output is wrong. With `is_sampled`, the histogram is an estimate."""

    wrong: int = 0
    worst: list[WrongElement] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    map: ErrorMap | None = None
    histogram: list[UlpBin] = field(default_factory=list)
    is_sampled: bool = False


class _Reportable(ABC):
    """A file is replaced only if it is an earlier report of Cannery's, or with `force`."""

    @abstractmethod
    def as_report(self) -> "Report":
        """Itself, or a report of just this output."""

    def as_json(self) -> dict[str, Any]:
        """What `--format json` prints."""
        from cannery.cases.comparing.reports import json_content

        return json_content(self.as_report())

    def write_junit(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """JUnit XML, with a test for each output."""
        from cannery.cases.comparing.reports import junit_text, write_report

        write_report(path, junit_text(self.as_report()), force=force)

    def write_html(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """One page that needs no other file."""
        from cannery.cases.comparing.page import page_text
        from cannery.cases.comparing.reports import write_report

        write_report(path, page_text(self.as_report()), force=force)


@dataclass(frozen=True)
class Comparison(_Reportable):
    """One output against its golden. It passed if it has no `faults`, and is true in just that case.

    `standard` is None if the files could not be compared. `golden` and `actual` are their paths, and the last four
    fields are known only in a folder.
    """

    faults: list[str]
    standard: str | None = None
    limits: str = ""
    dtype: DType | None = None
    shape: Shape | None = None
    figures: dict[str, float] = field(default_factory=dict)
    explanation: Explanation = field(default_factory=Explanation)
    warnings: list[str] = field(default_factory=list)
    golden: str | None = None
    actual: str | None = None
    case: str | None = None
    op: str | None = None
    output: str | None = None
    mode: str | None = None

    @property
    def passed(self) -> bool:
        return not self.faults

    def __bool__(self) -> bool:
        return self.passed

    def as_report(self) -> "Report":
        return Report([self], [], self.golden, self.actual)

    @property
    def diagnoses(self) -> list[Diagnosis]:
        return self.explanation.diagnoses

    @property
    def name(self) -> str:
        """Such as `add_1: y (dyn)`, or the output's file."""
        if self.case is None:
            return self.actual or "output"
        return f"{self.case}: {self.output}" + f" ({self.mode})" * bool(self.mode)

    @property
    def rule(self) -> str:
        """The rule that was applied, such as `close for float16 (rtol 0.001, atol 1e-08, ptol 0.001)`."""
        return f"{self.standard} for {self.dtype}" + f" ({self.limits})" * bool(self.limits) if self.standard else ""

    @property
    def findings(self) -> list[str]:
        """Its faults and warnings, and for a pass that was explained, how much of it is inexact."""
        findings = [*self.faults, *(f"warning: {warning}" for warning in self.warnings)]
        if self.passed and (inexact := self.explanation.wrong):
            findings.append(f"{inexact:,} element{' is' if inexact == 1 else 's are'} more than half a ULP off")
        return findings

    @property
    def summary(self) -> str:
        """The verdict and its reasons, on a few lines."""
        lines = [f"{'passes' if self.passed else 'fails'} {self.rule}".strip(), *self.findings]
        lines += [diagnosis.sentence for diagnosis in self.diagnoses]
        return "\n  ".join(lines + [f"worst {element}" for element in self.explanation.worst])


@dataclass(frozen=True)
class Report(_Reportable):
    """Every output of a folder, or the one of a file. It passed only if there are some, and all did."""

    outputs: list[Comparison]
    warnings: list[str] = field(default_factory=list)
    golden: str | None = None
    actual: str | None = None

    def as_report(self) -> "Report":
        return self

    @property
    def failures(self) -> list[Comparison]:
        return [each for each in self.outputs if not each.passed]

    @property
    def passed(self) -> bool:
        return bool(self.outputs) and not self.failures

    def __bool__(self) -> bool:
        return self.passed

    @property
    def totals(self) -> str:
        return f"{len(self.outputs) - len(self.failures)} passed, {len(self.failures)} failed"

    @property
    def summary(self) -> str:
        """Any warnings, each failure, and the totals."""
        failures = (f"{each.name}: {each.summary}" for each in self.failures)
        return "\n".join([*self.warnings, *failures, self.totals])
