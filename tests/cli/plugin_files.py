"""Small plugins, and runs of `cannery golden` with them."""

import textwrap
from pathlib import Path

import numpy as np

from tests.cases.helpers import write_cases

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


def run_golden(cli, *rows, options=(), plugin=PLUGIN, out=OUT):
    return cli("golden", write_cases(CASES, *rows), "-o", out, "--plugin", plugin, *options)


def assert_difference(case="one"):
    y, x1, x2 = tensors(case)
    np.testing.assert_array_equal(y, x1 - np.tile(x2, 5))
