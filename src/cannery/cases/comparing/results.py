"""What a comparison finds."""

from dataclasses import dataclass, field
from typing import NamedTuple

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


@dataclass(frozen=True)
class Explanation:
    """Where and how a failed output is wrong. With `is_sampled`, the map and the histogram are estimates."""

    wrong: int = 0
    worst: list[WrongElement] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    map: ErrorMap | None = None
    histogram: list[UlpBin] = field(default_factory=list)
    is_sampled: bool = False


@dataclass(frozen=True)
class Comparison:
    """One output against its golden. It passed if it has no `faults`, and is true in just that case.

    `standard` is None if the files could not be compared. The last four fields are known only in a folder.
    """

    faults: list[str]
    standard: str | None = None
    limits: str = ""
    dtype: DType | None = None
    shape: Shape | None = None
    figures: dict[str, float] = field(default_factory=dict)
    explanation: Explanation = field(default_factory=Explanation)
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
    def summary(self) -> str:
        """The verdict and its reasons, on a few lines."""
        lines = [f"{'passes' if self.passed else 'fails'} {self.rule}".strip(), *self.faults]
        lines += [diagnosis.sentence for diagnosis in self.diagnoses]
        return "\n  ".join(lines + [f"worst {element}" for element in self.explanation.worst])


@dataclass(frozen=True)
class Report:
    """Every output of a folder, or the one of a file. It passed only if there are some, and all did."""

    outputs: list[Comparison]
    warnings: list[str] = field(default_factory=list)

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
        """Each failure, and the totals."""
        return "\n".join([*(f"{each.name}: {each.summary}" for each in self.failures), self.totals])
