"""How one of op-plugin's functions is declared: its schema, and a body that calls operators of the catalogue.

    @function("npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
    def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float) -> Any:
        return OPS.rms_norm(self, gamma, epsilon=epsilon)

Autograd and the compiler see through the body, so gradients and fake kernels are those of the operators. It must
therefore work on fake tensors: it may rearrange, but never read a tensor's values.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from cannery.model.dtypes import DType
from cannery.model.errors import CanneryError, DTypeError, add_subject, brief
from cannery.model.names import python_name
from cannery.torch.npu.device import state
from cannery.torch.npu.device.kernels import untraced

OPS = torch.ops.cannery
Body = TypeVar("Body", bound=Callable[..., Any])

A2_AND_LATER = ("ascend910b", "ascend910_93", "ascend950")
ONLY_950 = ("ascend950",)
_SOCS_WITH = dict.fromkeys(
    (DType.hifloat8, DType.float8_e5m2, DType.float8_e4m3fn, DType.float8_e8m0, DType.float4_e2m1, DType.float4_e1m2),
    ONLY_950,
) | {DType.bfloat16: A2_AND_LATER}
_RARE_IN_TORCH = {getattr(torch, str(dtype.torch_name)): dtype for dtype in _SOCS_WITH}
_RARE_IN_TORCH[torch.float4_e2m1fn_x2] = DType.float4_e2m1


class NotServedError(CanneryError, NotImplementedError):
    """A function or a mode of torch_npu that the stand-in does not have."""


class Function(NamedTuple):
    namespace: str
    schema: str
    body: Callable[..., Any]
    socs: Collection[str] | None
    hints: Collection[str]

    @property
    def name(self) -> str:
        return self.schema.partition("(")[0].partition(".")[0]


FUNCTIONS: list[Function] = []


def function(
    schema: str, *, namespace: str = "npu", socs: Collection[str] | None = None, hints: Collection[str] = ()
) -> Callable[[Body], Body]:
    """Declare `torch.ops.<namespace>.<name>`, which is also an attribute of `torch_npu`. Stack it for several schemas.

    The body gets by keyword the arguments that it names, with their defaults filled in, and with `**` all of them.
    Any other argument is refused by name unless it has its default, but for the `hints`, which cannot change a result.
    With `socs`, it is refused on other chips. A tensor of a dtype that the chip lacks is always refused.
    """

    def declare(body: Body) -> Body:
        FUNCTIONS.append(Function(namespace, " ".join(schema.split()), body, socs, hints))
        return body

    return declare


def soc() -> str:
    """The family of the chip, such as "ascend910b"."""
    return state.machine.soc


def require_soc(socs: Collection[str], what: str) -> None:
    """Refuse `what`, such as a mode, on any other chip."""
    if soc() not in socs:
        raise NotServedError(f"{what} needs {' or '.join(socs)}, but the SoC is {soc()}; see `cannery npu --soc`")


def require_dtype(dtype: DType, subject: str) -> None:
    if soc() not in _SOCS_WITH.get(dtype, (soc(),)):
        raise DTypeError(f"{subject} is {dtype}, which {soc()} lacks; it needs {' or '.join(_SOCS_WITH[dtype])}")


def kernel_of(declared: Function, schema: Any) -> Callable[..., Any]:
    """What torch calls: the checks that all functions share, and then the body."""
    names = [each.name for each in schema.arguments]
    defaults = {each.name: each.default_value for each in schema.arguments if each.has_default_value()}
    parameters = inspect.signature(declared.body).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    passed = {name: python_name(name) for name in names if takes_all or python_name(name) in parameters}
    unserved = [name for name in names if name not in passed and name not in declared.hints]

    @untraced
    def kernel(*arguments: Any, **keywords: Any) -> Any:
        given = defaults | dict(zip(names, arguments, strict=False)) | keywords
        try:
            if declared.socs is not None:
                require_soc(declared.socs, "it")
            _check_tensors(given)
            for name in unserved:
                _check_is_default(name, given[name], defaults.get(name))
            return declared.body(**{parameter: given[name] for name, parameter in passed.items()})
        except CanneryError as error:
            add_subject(error, declared.name)
            kind: type = type(error)
            raise _as_runtime_error(kind)(*error.args).with_traceback(error.__traceback__) from None

    return kernel


@functools.cache
def _as_runtime_error(kind: type) -> Any:
    """torch_npu raises RuntimeError, and its callers catch that."""
    return (
        kind if issubclass(kind, RuntimeError) else type(kind.__name__, (kind, RuntimeError), {"__module__": "cannery"})
    )


def _check_is_default(name: str, given: Any, default: Any) -> None:
    if next(_tensors_in(given), None) is not None:
        raise NotServedError(f"{name} is given, but the stand-in does not serve that argument")
    if given != default and (given, default) not in (([], None), (None, [])):
        raise NotServedError(f"{name} is {brief(given)}, but the stand-in serves only {brief(default)}")


def _tensors_in(given: Any) -> Iterator[Tensor]:
    return (each for each in (given if isinstance(given, list) else [given]) if isinstance(each, Tensor))


def _check_tensors(given: dict[str, Any]) -> None:
    are_on_cpu = []
    for name, value in given.items():
        for tensor in _tensors_in(value):
            are_on_cpu.append(tensor.is_cpu)
            if tensor.dtype in _RARE_IN_TORCH:
                require_dtype(_RARE_IN_TORCH[tensor.dtype], name)
    if are_on_cpu and all(are_on_cpu):
        raise NotServedError("Expected tensors on the npu device, but all are on the cpu; move them with .npu()")


@functools.cache
def library_of(namespace: str) -> torch.library.Library:
    return torch.library.Library(namespace, "FRAGMENT")  # type: ignore[no-untyped-call]
