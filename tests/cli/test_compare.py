from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

GOLDEN = np.linspace(1, 2, 600, dtype="float32").reshape(6, 100)


@pytest.fixture
def files(cli):
    np.save("golden.npy", GOLDEN)
    GOLDEN.tofile("good.bin")
    (GOLDEN * (np.arange(100) < 96)).tofile("tail.bin")
    GOLDEN[1:].tofile("short.bin")
    Path("empty").mkdir()


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("golden.npy good.bin", 0, "good.bin: passes mixed for float32"),
        ("golden.npy good.bin --ulps 0", 0, "passes ulp"),
        ("golden.npy good.bin --third tail.bin --level L2", 0, "passes cross_check for float32 (L2)"),
        ("good.bin tail.bin --dtype float32 --shape 6x100", 1, "the last 4 of its 100"),
        ("golden.npy short.bin", 1, "wrong size"),
        ("golden.npy gone.bin", 1, "gone.bin: is missing"),
        ("empty empty", 1, "holds no goldens"),
        ("good.bin tail.bin", 2, "give --dtype"),
        ("golden.npy good.bin --shape six", 2, "--shape: 'six' is not a shape"),
        ("golden.npy tail.bin --ptol 1", 2, "would pass all"),
        ("golden.npy good.bin -k one", 2, "only in a folder"),
        ("golden.npy good.bin --report golden.npy", 2, "--force"),
        ("golden.npy good.bin --junit gone/junit.xml", 2, "cannot be written"),
    ],
)
def test_exit_status(cli, files, arguments, status, said):
    result = cli("compare", *arguments.split())
    assert result.status == status
    assert said in (result.err if status == 2 else result.out)


def test_reports_are_written_for_a_failure_and_replaced_by_a_rerun(cli, files):
    for actual, status in ("tail.bin", 1), ("good.bin", 0):
        result = cli("compare", "golden.npy", actual, "--report", "r.html", "--junit", "r.xml", "--format", "json")
        assert (result.status, result.json["summary"]["failed"]) == (status, status)
        assert ElementTree.parse("r.xml").getroot().get("failures") == str(status)
        assert ("row_tail" in Path("r.html").read_text("utf-8")) == bool(status)
    assert cli("compare", "golden.npy", "good.bin", "--format", "junit").out.strip() == Path("r.xml").read_text()


def test_a_pass_can_be_explained(cli, files):
    (GOLDEN.view("uint32") >> 16).astype("uint16").tofile("truncated.bin")
    arguments = "compare", "golden.npy", "truncated.bin", "--dtype", "bfloat16"
    assert cli(*arguments).out.count("\n") == 2
    result = cli(*arguments, "--explain")
    assert result.status == 0
    assert "it rounds toward zero" in result.out
    assert cli("compare", "golden.npy", "good.bin", "--explain").out.count("\n") == 2
