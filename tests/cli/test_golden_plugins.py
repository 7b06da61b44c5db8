import json
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tests.cases.helpers import cases_in, data_in, names_in, write_cases
from tests.support import BFLOAT16

CASES, OUT, PLUGIN = Path("cases.csv"), Path("out"), Path("golden.py")
MINE = {"op_name": "mine"}
DEFINITION = """
    class Mine : public OpDef {
    public:
        explicit Mine(const char* name) : OpDef(name) {
            this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT});
            this->Input("shift").ParamType(REQUIRED).DataType({ge::DT_FLOAT});
            this->Input("unused").ParamType(OPTIONAL).DataType({ge::DT_FLOAT});
            this->Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT});
            this->Attr("scale").AttrType(OPTIONAL).Float(4.0);
        }
    };
    OP_ADD(Mine);
"""


def write(path, text):
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip())
    return path


def golden_file(body, op="mine", parameters="x1, x2, **kwargs", path=PLUGIN, table="__golden__"):
    """A plugin whose function starts on line 3."""
    return write(
        path, f"import numpy as np\n{table} = {{'kernel': {{'{op}': 'f'}}}}\ndef f({parameters}):\n    {body}\n"
    )


def tensors(case="one", dtype="f4", root=OUT):
    """Flat: the goldens, then the inputs."""
    return [np.fromfile(path, dtype) for path in sorted((root / case).iterdir())]


@pytest.fixture
def golden(cli):
    def run(*rows, options=(), plugin=PLUGIN, out=OUT):
        return cli("golden", write_cases(CASES, *rows), "-o", out, "--plugin", plugin, *options)

    return run


def assert_difference(case="one"):
    y, x1, x2 = tensors(case)
    np.testing.assert_array_equal(y, x1 - np.tile(x2, 5))


@pytest.mark.parametrize(
    "text",
    [
        "__golden__ = {'kernel': {'mine': 'f'}, 'aclnn': {'mine': 'g'}}\ndef f(a, b): return a - b",
        "__golden__: dict = {'kernel': {'Mine': 'f'}}\ndef f(*both, **kwargs): return [(both[0] - both[1],)]",
        "__spec__ = {'mine': 'S'}\nclass S:\n  def golden(a, b, **kwargs): return a - b",
        "class S:\n  golden = staticmethod(lambda a, b: a - b)\n__spec__ = {'mine': S}",
        "class MineTestSpec:\n  golden = 'numpy.subtract'",
        "class MineTestSpec:\n  golden = 'torch.sub'",
        "class G:\n  def __call__(self, a, b): return a - b\nclass MineTestSpec:\n  golden = G",
        "class MineTestSpec:\n  golden = 'np.subtract'\n__golden__ = {'kernel': {'mine': 'missing'}}",
        "class MineTestSpec:\n  tolerance = {}\n__golden__ = {'kernel': {'mine': 'f'}}\ndef f(a, b): return a - b",
        "\ufeff# 算子\r\n__golden__ = {'kernel': {'mine': 'f'}}\r\ndef f(a, b):\r\n  return a - b\r\n",
        "from dataclasses import dataclass\n@dataclass\nclass MineTestSpec:\n  n: 'int'\n  golden = 'np.subtract'",
    ],
)
def test_each_form_serves_an_operator_that_we_lack(golden, text):
    write(PLUGIN, text)
    result = golden(MINE)
    assert (result.status, result.err) == (0, "")
    assert result.out.endswith("; 1 with plugins)\n")
    assert_difference()
    assert names_in(Path()) == ["cases.csv", "golden.py", "out"]


def test_a_plugin_replaces_our_kernel_but_not_our_inputs(cli, golden):
    golden_file("return x1 - x2", op="add")
    golden("one", {"testcase_name": "other", "op_name": "sub"})
    assert_difference(), assert_difference("other")
    assert ["plugins" in case for case in cases_in(OUT).values()] == [True, False]
    cli("golden", CASES, "-o", "plain")
    np.testing.assert_array_equal(tensors()[1], tensors(root=Path("plain"))[1])


def test_what_a_golden_is_given(golden):
    body = "print(repr(([x.shape for x in many], gone, k.tolist(), z.shape, z.dtype.name, kwargs))); return int(k)"
    golden_file(body, parameters="many, gone, k, z, **kwargs")
    cells = {
        "input_shapes": "(((2,), (3,)), None, (), (4,))",
        "input_dtypes": "(bf16, None, int32, c32)",
        "input_formats": "(NCHW,)",
        "input_ori_shapes": "(((2,), (-1,)),  None)",
        "output_shapes": "((),)",
        "attributes": "{'k': 7, 'sizes': [1, 2], 'pair': (3, 4), '!hidden': 0}",
    }
    result = golden(MINE | cells, options=("--soc", "ascend910b"))
    *arrays, keywords = eval(result.err)
    assert arrays == [[(2,), (3,)], None, [7], (4, 2), "float16"]
    assert keywords == {
        "sizes": [1, 2],
        "pair": (3, 4),
        "testcase_name": "one",
        "golden_mode": "Enable",
        "short_soc_version": "Ascend910B",
        "full_soc_version": "Ascend910B1",
        "input_dtypes": (("bfloat16", "bfloat16"), None, "int32", "complex32"),
        **dict.fromkeys(("input_formats", "input_ori_formats"), (("NCHW", "NCHW"), None, "NCHW", "NCHW")),
        "input_ori_shapes": (((2,), (-1,)), None, (), (4,)),
        "output_dtypes": ("float32",),
        "output_formats": ("ND",),
        "output_ori_formats": ("ND",),
        "output_ori_shapes": ((),),
    }
    assert (OUT / "one/golden_0_float32__shape_scalar.bin").read_bytes() == np.float32(7).tobytes()


def test_a_definition_gives_ports_constants_and_defaults(golden):
    golden_file("assert c is None; return scale * a + b", parameters="a, b, c, *, scale")
    rows = [
        MINE | {"attributes": text, "testcase_name": name}
        for name, text in (("one", "{'shift': 1}"), ("two", "{'shift': 0, 'scale': 2, 'scael': 3}"))
    ]
    result = golden(*rows, options=("--def", write("mine_def.cpp", DEFINITION)))
    assert (result.status, result.err.count("\n")) == (0, 1)
    assert "no attribute 'scael'" in result.err
    for case, scale, shift in (("one", 4, 1), ("two", 2, 0)):
        y, x, *_ = tensors(case)
        np.testing.assert_array_equal(y, scale * x + shift)
    record = cases_in(OUT)["one"]
    assert (record["op"], [each["port"] for each in record["inputs"]]) == ("Mine", ["x", "shift", "unused"])
    result = golden(MINE | {"input_shapes": "(5, 8)"}, options=("--def", "mine_def.cpp"))
    assert "takes 3 inputs (x, shift, unused), but the row has 1" in result.err


def test_a_definition_of_another_operator_warns(golden):
    golden_file("return x1", op="yours")
    result = golden({"op_name": "yours"}, options=("--def", write("mine_def.cpp", DEFINITION)))
    assert (result.status, "no --def defines 'yours'" in result.err) == (0, True)


@pytest.mark.usefixtures("own_registry")
def test_a_file_of_cannery_operators(golden):
    write(
        PLUGIN,
        """
        import cannery
        print("loading")
        cannery.elementwise("Mine", inputs=("x1", "x2"), dtypes=cannery.FLOATS)(lambda x1, x2: x1 - x2)
        @cannery.elementwise("Quits", inputs=("x1", "x2"), dtypes=cannery.FLOATS)
        def quits(x1, x2):
            raise SystemExit(0)
        """,
    )
    result = golden({"op_name": "quits", "testcase_name": "bad"}, MINE, options=("--format", "json"))
    assert [case["message"] for case in result.json["cases"]] == ["golden.py:6: SystemExit: 0", ""]
    assert_difference()
    assert [(each["role"], each["name"]) for each in cases_in(OUT)["one"]["plugins"]] == [("operator", "Mine")]


@pytest.mark.usefixtures("own_registry")
def test_hooks_take_their_definition_from_the_cpp(golden):
    write(
        PLUGIN,
        """
        import cannery
        def kernel(program, x, shift, unused, y):
            program.map(lambda x, shift: x - shift, [x, shift], [y])
        cannery.impl("Mine", shape=lambda x, *_: x.shape, kernel=kernel)
        """,
    )
    assert golden(MINE, options=("--def", write("mine_def.cpp", DEFINITION))).status == 0
    y, x, shift, _ = tensors()
    np.testing.assert_array_equal(y, x - np.tile(shift, 5))


@pytest.mark.parametrize(
    "hook",
    [
        "__input__ = {'kernel': {'sub': 'f'}}\ndef f(a, b, **kwargs): return [a, np.random.randint(3, 9, 8)]",
        "class SubTestSpec:\n  def customize_inputs(a, b, **kwargs):\n    b[:] = np.random.randint(3, 9, 8)",
        "__input__ = {'kernel': {'sub': 'f'}}\ndef f(a, b):\n  import torch\n  return a, torch.randint(3, 9, (8,))",
    ],
)
def test_an_input_hook_decides_the_inputs_and_repeats(golden, hook):
    write(PLUGIN, f"import numpy as np\n{hook}")
    assert golden({"op_name": "sub"}).status == 0
    assert_difference()
    assert set(tensors()[2]) <= set(range(3, 9))
    golden({"op_name": "sub", "testcase_name": "earlier"}, {"op_name": "sub"}, out="again")
    assert data_in(OUT).items() < data_in(Path("again")).items()


def test_an_input_hook_leaves_the_rows_own_files(golden):
    golden_file("return x1 * 0, x2 * 0", op="add", table="__input__")
    np.ones(8, "f4").tofile("x2.bin")
    golden({"manual_input_binaries": "(None, 'x2.bin')"})
    assert [set(each) for each in tensors()] == [{1}, {0}, {1}]


def test_a_golden_cannot_alter_the_saved_inputs(golden):
    golden_file("return x1 - x2")
    golden(MINE, out="clean")
    golden_file("x1 -= x2; x2[:] = 0; return x1")
    golden(MINE)
    assert data_in(OUT) == data_in(Path("clean"))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "golden.py:4: ZeroDivisionError: division by zero"),
        ("raise SystemExit(0)", "golden.py:4: SystemExit: 0"),
        ("import not_installed", "golden.py:4: ModuleNotFoundError"),
        ("import os; os.chdir('out'); np.reshape(x1, 7)", "golden.py:4: ValueError: cannot reshape"),
        ("return x2", "golden.py:3: f: output_0: has shape (8,), but the row declares (5, 8)"),
        ("return x1, x1", "golden.py:3: f: returned 2 tensors, but the row has 1"),
        ("return []", "golden.py:3: f: returned 0 tensors"),
        ("pass", "golden.py:3: f: output_0: is None"),
        ("return 'UNSUPPORTED'", "golden.py:3: f: output_0: has shape ()"),
        ("return x1.astype(object)", "golden.py:3: f: output_0: holds elements of type object"),
        ("return x1 * 1j", "golden.py:3: f: output_0: is complex64, but the row declares float32"),
        ("return x1\nraise OSError('at import')", "golden.py:5: OSError: at import"),
        ("return x1\ndef f(x1): pass", "golden.py:5: TypeError: f() takes 1 positional argument"),
        ("return x1\ndel f", "golden.py: f is registered, but the file has no such function"),
    ],
)
def test_a_fault_fails_its_cases_alone(golden, body, message):
    golden_file(body)
    result = golden(MINE, "ours", MINE | {"testcase_name": "again"}, options=("--format", "json"))
    assert [case["message"][: len(message)] for case in result.json["cases"]] == [message, "", message]
    assert (result.status, names_in(OUT)) == (1, ["_manifest.json", "ours"])


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ("1 + 2**-8 + 2**-40", "bfloat16", np.array(1 + 2**-7, BFLOAT16)),  # by way of float32 it would be 1
        ("1e6", "float16", np.float16("inf")),
        ("np.int64(257)", "int8", np.int8(1)),
        ("3.0", "int32", np.int32(3)),
        ("1 - 2j", "complex32", np.float16([1, -2])),
        ("np.float32([[1, -2]])", "complex32", np.float16([1, -2])),
        ("2.5", "int32", "cannot hold"),
        ("2", "bool", "cannot hold"),
        ("np.uint16(16256)", "bfloat16", "is uint16, but"),
    ],
)
def test_a_result_takes_the_rows_dtype(golden, value, dtype, expected):
    golden_file(f"return {value}")
    result = golden(MINE | {"output_shapes": "(1,)", "output_dtypes": dtype})
    if isinstance(expected, str):
        assert expected in result.err
    else:
        assert next(iter(data_in(OUT).values())) == expected.tobytes()


@pytest.mark.parametrize("returned", ["x2", "None, x2", "x1, x2"])
def test_an_absent_output_may_keep_its_place_or_not(golden, returned):
    golden_file(f"return {returned}")
    golden(MINE | {"output_shapes": "(None, (8,))"})
    absent, y, _, x2 = data_in(OUT).values()
    assert (absent, y) == (b"", x2)


def test_another_shape_of_the_right_size_warns(golden):
    golden_file("return x1.T")
    result = golden(MINE | {"output_shapes": "ELEWISE"})
    assert (result.status, "warning: golden.py:3: f: output_0 has shape (8, 5)" in result.err) == (0, True)


def test_a_folder_runs_only_the_files_that_rows_need(golden):
    for op, sign in (("mine", "-"), ("yours", "+")):
        write(f"{op}/helper.py", f"def combine(a, b): return a {sign} b")
        golden_file("import helper; return helper.combine(x1, x2)", op, path=f"{op}/golden.py")
    marks = "\nopen('ran', 'w')"
    golden_file(f"pass{marks}", path="_skipped.py")
    golden_file(f"pass{marks}", op="unused", path="unused.py")
    write("script.py", f"import cannery{marks}")
    golden_file("return (", op="add", path="broken.py")
    rows = {"op_name": "yours", "testcase_name": "first"}, MINE, "add"
    result = golden(*rows, plugin=".")
    assert result.err.startswith("cases.csv:4: error: add: broken.py:4: is not valid Python")
    assert (names_in(OUT), Path("ran").exists()) == (["_manifest.json", "first", "one"], False)
    assert_difference()


def test_the_first_of_two_goldens_is_used_with_a_warning(golden):
    golden_file("return x1 - x2")
    result = golden(MINE, plugin=f"{PLUGIN},{golden_file('return x1', path='second.py')}")
    assert "the golden in second.py is not" in result.err
    assert_difference()


def test_printing_leaves_the_json_whole(tmp_path):
    body = "import ctypes, os; print('a'); os.write(1, b'b'); ctypes.CDLL(None).puts(b'c'); return x1"
    arguments = write_cases(tmp_path / CASES, MINE), "--plugin", golden_file(body, path=tmp_path / PLUGIN)
    command = [sys.executable, "-m", "cannery", "golden", *arguments, "-o", tmp_path / OUT, "--format", "json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)["summary"]["written"] == 1
    assert sorted(result.stderr.replace("\n", "")) == ["a", "b", "c"]


def test_cross_check(cli, golden):
    golden_file("return x1 + x2 + (kwargs['testcase_name'] == 'off')", op="add")
    rows = (
        "one",
        "off",
        {"testcase_name": "odd", "output_dtypes": "float64"},
        {"testcase_name": "sub", "op_name": "sub"},
    )
    result = golden(*rows, options=("--cross-check",))
    disagreement, warning = result.err.splitlines()
    assert disagreement.startswith("cases.csv:3: error: off: golden.py:3: f and Cannery's kernel disagree on y: ")
    assert "'odd' is not cross-checked: Add: y is float32" in warning
    assert (result.status, names_in(OUT)) == (1, ["_manifest.json", "odd", "one", "sub"])
    assert result.out.endswith("1 cross-checked)\n")

    report = cli("golden", CASES, "--plugin", PLUGIN, "--cross-check", "--format", "json").json
    assert [case["status"] for case in report["cases"]] == ["checked", "failed", "skipped", "skipped"]


def test_a_dry_run_loads_a_golden_but_does_not_call_it(golden):
    golden_file("1 / 0")
    assert golden(MINE, options=("--dry-run",)).out.startswith("1 checked")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "golden.py: cannot be read"),
        (b"", "registers nothing"),
        (b"__golden__ = {'aclnn': {'aclnnAdd': 'f'}}", "registers nothing for kernel cases"),
        (b"__golden__ = dict(kernel={})", "golden.py:1: __golden__ must be a literal dict"),
        (b"__golden__ = {'add': 'f'}", "such as {'kernel'"),
        (b"\nx = (", "golden.py:2: is not valid Python"),
        (b"x = '\xff'", "is not valid Python"),
        ("x = 1".encode("utf-16"), "UTF-16"),
        pytest.param(b"x = " + b"-" * 100_000 + b"1", "is not valid Python", id="deep"),
        pytest.param(b"#" * (5 << 20), "limit of 4 MiB", id="large"),
        (b"import cannery\nraise SystemExit(3)", "golden.py:2: SystemExit: 3"),
    ],
)
def test_a_named_file_that_is_no_plugin_stops_the_command(golden, content, message):
    if content is not None:
        PLUGIN.write_bytes(content)
    result = golden("one")
    assert (result.status, OUT.exists()) == (2, False)
    assert message in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--def", "x.cpp"), "needs --plugin"),
        (("--cross-check",), "needs --plugin"),
        (("--plugin", PLUGIN, "--cross-check", "--dry-run"), "leave out -o"),
        (("--plugin", PLUGIN, "--def", "missing.cpp"), "no such file"),
        (("--plugin", "."), "holds no .py file"),
    ],
)
def test_options_that_cannot_work(cli, options, message):
    result = cli("golden", write_cases(CASES, "one"), "-o", OUT, *options)
    assert (result.status, message in result.err) == (2, True)
