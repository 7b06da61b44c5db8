"""What a rerun leaves in the folder, and the case file with which TTK replays it."""

import csv
import json
import shlex
import shutil
from pathlib import Path

import pytest

from cannery.cases.storage.manifest import read_cases
from cannery.cases.storage.store import Store
from tests.cases.helpers import cases_in, data_in, names_in, write_cases
from tests.cli.plugin_files import CASES, OUT, write

TABLE = OUT / "_cases.csv"


def standing():
    """The cases that the folder holds, on which its folders, its manifests and its table must agree."""
    folders = [path.name for path in sorted(OUT.iterdir()) if path.is_dir()]
    listed = [row["testcase_name"] for row in csv.DictReader(TABLE.read_text().splitlines())] if TABLE.exists() else []
    assert folders == sorted(read_cases(OUT)) == listed
    return folders


@pytest.fixture
def rerun(cli):
    """Reruns into a folder that holds the cases `one` and `two`."""

    def run(*rows, options=()):
        return cli("golden", write_cases(CASES, *rows), "-o", OUT, *options)

    run("one", "two")
    return run


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ({"output_dtypes": "int8"}, 1),
        ({"input_shapes": "(("}, 1),
        ({"is_enabled": "perhaps"}, 1),
        ({"input_shapes": "((9999,), (1,))", "output_shapes": "ELEWISE"}, 1),
        ({"is_enabled": "False"}, 0),
    ],
)
def test_a_row_that_gives_no_data_loses_its_old_case(rerun, cells, status):
    before = data_in(OUT), TABLE.read_bytes()
    assert rerun(cells, "two", options=("--max-memory", "1K", "--dry-run")).status == status
    assert (data_in(OUT), TABLE.read_bytes()) == before
    assert rerun(cells, "two", options=("--max-memory", "1K")).status == status
    assert (standing(), [*cases_in(OUT)]) == (["two"], ["two"])


def test_the_last_case_takes_the_table_with_it(rerun):
    result = rerun({"op_name": "?"}, {"op_name": "?", "testcase_name": "two"}, options=("--format", "json"))
    assert (standing(), result.json["replay"]) == ([], None)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (({"op_name": "?"}, "two"), ("-k", "two")),
        (({"soc_series": "Ascend950"},), ("--soc", "ascend910b")),
        (("one", "one"), ()),
        (("one", {"op_name": "sub"}), ()),
        (("one", {"op_name": "sub"}), ("--shard", "2/2")),
        (("one", {"op_name": "sub", "is_enabled": "0"}), ("--op", "sub")),
    ],
)
def test_a_case_stays_if_its_own_row_did_not_fail(rerun, rows, options):
    rerun(*rows, options=options)
    assert standing() == ["one", "two"]


def test_a_file_that_cannot_be_read_loses_its_cases(cli, rerun):
    CASES.write_text(CASES.read_text().replace("op_name", "?"))
    assert cli("golden", CASES, write_cases(Path("more.csv"), "three"), "-o", OUT, "-k", "t*").status == 1
    assert standing() == ["one", "three"]


@pytest.mark.usefixtures("rerun")
@pytest.mark.parametrize("content", [b"not, cases\n", b"\xff\0", b'testcase_name,op_name,input_shapes\nones,"add\n'])
def test_a_damaged_file_takes_no_case_from_its_namesake_in_another_folder(cli, content):
    Path("other").mkdir()
    (namesake := "other" / Path(CASES.name)).write_bytes(content)
    assert cli("golden", namesake, write_cases(Path("more.csv"), "three"), "-o", OUT).status == 1
    assert standing() == ["one", "three", "two"]


def test_a_faulty_msopst_case_loses_its_sub_cases(cli):
    tensor = {"format": "ND", "type": ["float", "float16"], "shape": [2]}
    good = {"case_name": "A", "op": "Abs", "input_desc": [tensor], "output_desc": [tensor]}
    for changes in ({}, {"error_threshold": "loose"}):
        cli("golden", write("st.json", json.dumps([good, good | {"case_name": "B"} | changes])), "-o", OUT)
    assert standing() == ["A_sub_case_001", "A_sub_case_002"]


def test_someone_elses_file_outlives_its_case(rerun):
    write(OUT / "one/notes.txt", "mine")
    assert rerun("one").status == 1
    assert (names_in(OUT / "one"), [*read_cases(OUT)]) == (["notes.txt"], ["two"])


@pytest.mark.usefixtures("rerun")
def test_a_withdrawal_is_on_record_before_the_run_ends():
    with Store(OUT) as store:
        store.withdraw("one")
        assert ([*read_cases(OUT)], TABLE.exists()) == (["two"], False)


def test_the_table_covers_all_shards_also_those_of_another_machine(cli, rerun):
    rerun("one", "two", "x", "y", options=("--shard", "1/2"))
    assert standing() == ["one", "two", "x"]
    cli("golden", CASES, "-o", "elsewhere", "--shard", "2/2")
    shutil.copytree("elsewhere", OUT, dirs_exist_ok=True)
    assert rerun({"is_enabled": "0"}).status == 0
    assert standing() == ["two", "x", "y"]


def test_an_edited_table_is_never_overwritten(rerun):
    TABLE.write_text("mine")
    result = rerun("three")
    assert (result.status, TABLE.read_text(), "ttk" in result.out) == (1, "mine", False)
    assert "_cases.csv is not written: it is there already" in result.err
    TABLE.unlink()
    assert (rerun("three").status, standing()) == (0, ["one", "three", "two"])


def test_the_replay_command_is_quoted_for_the_shell(cli):
    arguments = "golden", write_cases(CASES, "one"), "--output=-my $data"
    printed = cli(*arguments).out.splitlines()[-1].strip()
    assert shlex.split(printed) == [
        *("python3", "-m", "ttk", "kernel", "-i", "./-my $data/_cases.csv", "--manual-data-dirs", "./-my $data"),
        *("--golden-mode", "Enable", "--dump", "out"),
    ]
    assert cli(*arguments, "--format", "json").json["replay"] == printed
