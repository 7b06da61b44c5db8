import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import cannery
from cannery import CanneryError, ops
from cannery.cases.generating.samples import sample_call
from cannery.kernels.gpu.launch import jit_source
from tests.gpu.running import DEVICE, run_on_device
from tests.support import run_python


def tensor(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def test_repeated_calls_see_new_data_and_new_constants():
    for step in (1, 2, 3):
        x = tensor([[1, 2], [3, 4]]) * step
        assert ops.reduce_sum(x, [0]).tolist() == [4 * step, 6 * step]
        assert ops.reduce_sum(x, [1]).tolist() == [3 * step, 7 * step]
        assert ops.reduce_sum(x, tensor([step % 2], torch.int64)).tolist() == x.sum(step % 2).tolist()
        assert ops.muls(x, value=-step).tolist() == (x * -step).tolist()


def test_out_may_be_strided_or_overlap_an_input():
    x = tensor(range(6))
    version = x._version
    assert ops.add(x[:5], x[:5], out=x[1:]).data_ptr() == x[1:].data_ptr()
    assert (x.tolist(), x._version > version) == ([0, 0, 2, 4, 6, 8], True)
    ops.neg(tensor([1, 2, 3]), out=x[::2])
    assert x.tolist() == [-1, 0, -2, 4, -3, 8]
    with pytest.raises(CanneryError, match="repeat elements"):
        ops.neg(x, out=x[:1].expand(6))


def test_state_is_written_in_place_at_any_strides():
    state = tensor([[1, 2], [3, 4]])
    assert ops.assign_add(state, state.T) is state
    ops.assign_add(state[:, 0], tensor([10, 20]))
    assert state.tolist() == [[12, 5], [25, 8]]


def test_lazy_views_are_resolved():
    z = tensor([1 + 2j], torch.complex64)
    for _ in range(2):
        assert ops.add(z, z).tolist() == [2 + 4j]
        assert ops.add(z.conj(), z).tolist() == [2]


def test_signed_zeros_and_subnormals_are_right():
    assert ops.neg(tensor([0.0])).signbit().item()
    assert ops.reduce_min(tensor([0.0] * 9 + [-0.0]), [0]).signbit().item()
    assert ops.floor_div(tensor([-1e-45]), tensor([1.0])).item() == -1
    assert ops.real_div(tensor([3e-45]), tensor([2.0])).item() == np.float32(1e-45)


@pytest.mark.parametrize("name", ["HcomAllReduce", "NotifyDispatch"])
def test_an_operator_with_no_gpu_path_says_so(name):
    operator = cannery.operators()[name]
    call = sample_call(operator, operator.columns()[0], (1, 4, 4, 2))
    with pytest.raises(CanneryError, match=f"{name}: has no GPU path for"):
        run_on_device(name, call.inputs, call.attrs, formats=call.formats)


def test_refusals_name_their_cause():
    x = tensor([1, 2])
    with pytest.raises(CanneryError, match="Mul: has no GPU path for arithmetic on complex64"):
        ops.mul(x.cfloat(), x.cfloat())
    with pytest.raises(CanneryError, match="x2: is on the CPU, as a NumPy array"):
        ops.add(x, np.ones(2, "float32"))
    with pytest.raises(CanneryError, match="reference=True"):
        cannery.run("Neg", {"x": x}, reference=True)
    with pytest.raises(cannery.ShapeError, match="do not broadcast"):
        ops.add(x, tensor([1, 2, 3]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_a_nan_of_either_sign_is_both_the_greatest_and_the_least(dtype):
    x = tensor([[np.inf] * 9 + [-np.inf, nan] for nan in (np.nan, -np.nan)], dtype)
    assert ops.reduce_max(x, [1]).isnan().all()
    assert ops.reduce_min(x, [1]).isnan().all()


def test_an_error_report_may_print_its_local_variables():
    x = tensor([0])
    with pytest.raises(CanneryError, match="repeat elements") as refusal:
        ops.neg(tensor([1, 2]), out=x.expand(2))
    assert repr(refusal.traceback[-1].locals["target"]) == "<footprint of shape (2,)>"


def test_tf32_is_not_used(request):
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(functools.partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    x = torch.full((64, 64), 1 + 2**-20, device=DEVICE)
    assert torch.equal(ops.mat_mul(x, torch.eye(64, device=DEVICE)), x)


def test_a_kept_plan_serves_any_alignment():
    x = tensor(range(4100))
    for start in (0, 1, 0, 4, 3, 1):
        assert torch.equal(ops.neg(x[start : start + 4096]), -x[start : start + 4096])


@pytest.mark.skipif(DEVICE.type != "cuda", reason="only a GPU has streams")
def test_a_kept_plan_runs_on_the_current_stream():
    x, side = torch.zeros(8, device=DEVICE), torch.cuda.Stream()
    ops.neg(ops.neg(x.fill_(1)))
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(10**8)  # on any other stream, Neg would overtake the fill
        assert ops.neg(x.fill_(2)).tolist() == [-2] * 8


def test_threads_may_generate_one_kernel_together():
    with ThreadPoolExecutor(2) as threads:
        assert [*threads.map(jit_source, ["import time\ntime.sleep(0.05)\nkernel = 7"] * 2)] == [7, 7]


def test_llvmlite_is_not_needed():
    code = f"""
        import sys, torch
        sys.modules["llvmlite"] = None
        from cannery import ops
        print(ops.softmax_v2(torch.zeros(8, device="{DEVICE}"))[0].item())
    """
    assert run_python(code) == "0.125"


@pytest.mark.parametrize("position", [0, 1])
def test_a_storage_that_has_shrunk_is_refused_in_a_repeated_call(position):
    for call in (ops.add, ops.assign_add, lambda x, out: ops.neg(x, out=out)):
        tensors = [torch.ones(9, device=DEVICE)[1:] for _ in range(2)]
        call(*tensors)
        tensors[position].untyped_storage().resize_(32)
        with pytest.raises(CanneryError, match="its storage has shrunk"):
            call(*tensors)


@pytest.mark.usefixtures("own_registry")
def test_an_operator_may_call_others():
    @cannery.operator("SquaresLess", "a: T[n], b: T[] -> y: T[]", cannery.FLOATS)
    def squares_less(program, a, b, y):
        total = cannery.call(program, "ReduceSum", cannery.call(program, "Mul", a, a), [0])
        cannery.call(program, "Sub", total, b, out=y)

    inputs = {"a": tensor([65, 2], torch.float16), "b": tensor(4224, torch.float16)}
    assert [cannery.run("SquaresLess", inputs)["y"].item() for _ in range(2)] == [5, 5]
