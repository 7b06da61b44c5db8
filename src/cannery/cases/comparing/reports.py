"""A report as JSON and as JUnit XML, and how report files are written."""

import math
import os
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from cannery.cases.comparing.results import Comparison, Report
from cannery.model.files import write_files

MARK = "<!-- A report of cannery compare, which a later one may replace. -->"  # the second line of each


def write_report(path: str | os.PathLike[str], text: str, *, force: bool) -> None:
    write_files({Path(path): text.encode(errors="backslashreplace")}, lambda path: force or _is_report(path))


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(256).splitlines()[1:2] == [MARK.encode()]


def json_content(report: Report) -> dict[str, Any]:
    failed = len(report.failures)
    return {
        "passed": report.passed,
        "summary": {"passed": len(report.outputs) - failed, "failed": failed},
        "warnings": report.warnings,
        "outputs": [_output_content(output) for output in report.outputs],
    }


def _output_content(output: Comparison) -> dict[str, Any]:
    names = "name", "passed", "case", "op", "output", "mode", "golden", "actual", "dtype", "standard", "limits"
    explanation = output.explanation
    return {name: getattr(output, name) for name in names} | {
        "shape": _plain(output.shape),
        "faults": output.faults,
        "warnings": output.warnings,
        "figures": _plain(output.figures),
        "wrong": explanation.wrong,
        "diagnoses": [each._asdict() for each in explanation.diagnoses],
        "worst": [_plain(each._asdict()) for each in explanation.worst],
        "histogram": [_plain(each._asdict()) for each in explanation.histogram],
        "is_sampled": explanation.is_sampled,
    }


def _plain(value: object) -> object:
    """JSON has no nan or infinity, so they are strings."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return list(value)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def junit_text(report: Report) -> str:
    """In ASCII, so that it reads the same from a file and from any terminal."""
    counts = {"name": "cannery compare", "tests": str(len(report.outputs)), "failures": str(len(report.failures))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, errors="0", skipped="0")
    for output in report.outputs:
        group = _printable(output.op or "compare")
        test = ElementTree.SubElement(suite, "testcase", classname=group, name=_printable(output.name))
        if output.passed:
            details = ElementTree.SubElement(test, "system-out")
        else:
            kind, message = output.diagnoses[0] if output.diagnoses else ("mismatch", output.faults[0])
            details = ElementTree.SubElement(test, "failure", type=kind, message=_printable(message))
        details.text = _printable(output.summary)
    if report.warnings:
        ElementTree.SubElement(suite, "system-err").text = _printable("\n".join(report.warnings))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{MARK}\n{ElementTree.tostring(root).decode()}'


def _printable(text: str) -> str:
    """XML cannot hold control characters, even as references."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)
