"""Writes the files derived from the operators and rules. Run it as `make generate`; a test keeps them current."""

import re
import textwrap
from collections import defaultdict
from pathlib import Path

import cannery
import cannery.torch
from cannery.authoring.signatures import PortForm, Signature
from cannery.defs.checks.settings import Settings
from cannery.model.dtypes import COMPLEX, FLOATS, FLOATS_8, INTEGERS, PACKED
from cannery.runtime.functions import INFERRED, docstring_of, signature_of
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950
from cannery.torch.npu.registering import declared_functions

ROOT = Path(__file__).parent.parent

_STUB_HEAD = '''"""Generated from the registry by `make generate`. Do not edit."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

# A NumPy array or a torch tensor: what goes in decides what comes out.
Tensor = TypeVar("Tensor")

def __getattr__(name: str) -> Callable[..., Any]: ...
'''

_GROUPS = {"floats": FLOATS, "integers": INTEGERS, "complex": COMPLEX, "8-bit floats": FLOATS_8, "packed": PACKED}

_TABLE_HEAD = """<!-- Generated from the registry by `make generate`. Do not edit. -->
# Operators

These are the {count} operators. `cannery show OP` gives every dtype column of one.

- In a call, attributes follow the semicolon. `?` marks an optional port, and `*` a list of tensors. An output
  named like an input is written in place. Brackets give [the axes](defining.md#signatures); `[~s]` broadcasts.
- The dtypes are the main input's. "floats" are float16, bfloat16, float32 and float64; "integers" have 8 to 64 bits,
  signed or not. "8-bit floats" include hifloat8, and "packed" are int4, uint1 and both float4 types; see
  [narrow types](numbers.md#narrow-types). Strings, resources, variants, the `qint` types and the rest are refused.
- "Gradient" marks those that are [differentiable in PyTorch](torch.md#gradients).
- **Inferred**: {inferred}
- Only the [core operators](core-operators.md) have a tiling or SoC configs. The rest run on every SoC.

| Operator | Call | Dtypes | Gradient | Meaning |
|---|---|---|---|---|
"""


_RULES_HEAD = """<!-- Generated from the rules by `make generate`. Do not edit. -->
# Rules

These are the rules of [`cannery check`](checking.md). `cannery check --explain CODE` gives the reason for one, an
example and its fix. A doubtful finding may be milder than its rule.

| Code | Name | Severity | Finds |
|---|---|---|---|
"""


_FUNCTIONS_HEAD = """<!-- Generated from the adapters by `make generate`. Do not edit. -->
# Functions of torch_npu

[The stand-in](npu.md) serves these {count} functions, with op-plugin's schemas. Each is in `torch_npu`, and
in `torch.ops.npu` or `torch.ops.atb`. The pages in [models/](models/) list the modes that are refused.

¹ Only on ascend910b, ascend910_93 and ascend950. ² Only on ascend950.

| Family | Functions |
|---|---|
"""


def stub() -> str:
    """`cannery/ops.pyi`, which shows editors and type checkers each operator's signature."""
    functions = []
    for operator in cannery.operators().values():
        docstring = textwrap.indent(f'"""{docstring_of(operator)}\n"""', "    ")
        functions.append(f"def {operator.function_name}{signature_of(operator)}:\n{docstring}\n")
    return "\n".join([_STUB_HEAD, *functions])


def family_index() -> str:
    """`cannery/catalog/index.py`, by which a family is found without loading the others."""
    families = defaultdict(list)
    for operator in cannery.operators().values():
        families[operator.module.split(".")[2]].append(operator.name)
    entries = (
        f'    "{family}": """\n{textwrap.indent(textwrap.fill(" ".join(names), 112), " " * 8)}\n    """,\n'
        for family, names in sorted(families.items())
    )
    head = '"""Generated from the registry by `make generate`. Do not edit."""'
    return f"{head}\n\nFAMILIES = {{\n{''.join(entries)}}}\n"


def _dtypes(operator: cannery.Operator) -> str:
    """Those of its main port: the input with the most, which is never an index."""
    columns, definition = operator.columns(), operator.definition
    ports = [
        [column.inputs[name][0] for column in columns]
        for name in definition.inputs
        if name not in operator.value_inputs
    ]
    ports = ports or [[column.outputs[name][0] for column in columns] for name in definition.outputs]
    left, words = dict.fromkeys(max(ports, key=lambda dtypes: len(set(dtypes)))), []
    for word, group in _GROUPS.items():
        if all(dtype in left for dtype in group):
            words.append(word)
            left = {dtype: None for dtype in left if dtype not in group}
    return ", ".join([*words, *left])


def _call(operator: cannery.Operator) -> str:
    definition, signature = operator.definition, Signature.parse(operator.signature)

    def shown(port: PortForm) -> str:
        patterns = [pattern.text for pattern in port.patterns]
        return port.name + port.marks.replace("!", "") + (" \\| " if port.is_choice else " & ").join(patterns)

    inputs, outputs = (", ".join(map(shown, ports)) for ports in (signature.inputs, signature.outputs))
    attrs = ", ".join(
        f"{attr.name}={attr.default!r}" if attr.optional else attr.name for attr in definition.attrs.values()
    )
    return f"`{operator.function_name}({'; '.join(filter(None, (inputs, attrs)))})` → `{outputs}`"


def _cell(text: str) -> str:
    return re.sub(r"(?<!\*)([|<]|\*(?!\*))", r"\\\1", text)


def operator_table() -> str:
    """`docs/operators.md`."""
    rows = []
    for operator in cannery.operators().values():
        meaning = " ".join(operator.hooks.summary.split()) + " **Inferred.**" * operator.hooks.is_inferred
        gradient = "yes" * cannery.torch.is_differentiable(operator.name)
        rows.append(f"| {operator.name} | {_call(operator)} | {_dtypes(operator)} | {gradient} | {_cell(meaning)} |\n")
    return _TABLE_HEAD.format(count=len(rows), inferred=INFERRED) + "".join(rows)


def rule_table() -> str:
    """`docs/rules.md`."""
    rows = (f"| {rule.code} | {rule.name} | {rule.severity} | {_cell(rule.summary)} |\n" for rule in Settings().rules())
    return _RULES_HEAD + "".join(rows)


def npu_function_table() -> str:
    """`docs/npu-functions.md`."""
    by_file: dict[str, dict[str, None]] = defaultdict(dict)
    for each in declared_functions():
        socs = {None: "", A2_AND_LATER: " ¹", ONLY_950: " ²"}.get(each.socs and tuple(each.socs))
        name = f"`{'atb.' * (each.namespace == 'atb')}{each.name}`"
        by_file[each.body.__module__.rpartition(".")[2]][
            name + (f" ({', '.join(each.socs)})" if socs is None else socs)
        ] = None
    rows = (
        f"| {file.replace('_', ' ').capitalize()} | {', '.join(sorted(names))} |\n"
        for file, names in sorted(by_file.items())
    )
    return _FUNCTIONS_HEAD.format(count=len({each.name for each in declared_functions()})) + "".join(rows)


def derived_files() -> dict[Path, str]:
    return {
        ROOT / "src/cannery/ops.pyi": stub(),
        ROOT / "src/cannery/catalog/index.py": family_index(),
        ROOT / "docs/operators.md": operator_table(),
        ROOT / "docs/npu-functions.md": npu_function_table(),
        ROOT / "docs/rules.md": rule_table(),
    }


if __name__ == "__main__":
    for path, text in derived_files().items():
        path.write_text(text, "utf-8")
