import pytest
import torch

npu = torch.ops.npu


def test_indexing():
    x, out = torch.arange(24.0).view(2, 3, 4), torch.empty(0, device="npu")
    arguments = x.npu(), [1, 0, 0, 1], [0, 0, 0, 9], [1, 1, 1, 2], 0, 0, 0b100, 0b10, 0b1
    assert npu.npu_indexing(*arguments).cpu().equal(x[1, None, ..., 1::2])
    assert npu.npu_indexing(*arguments, out=out).cpu().equal(x[1, None, ..., 1::2])
    with pytest.raises(RuntimeError, match="shrink_axis_mask"):
        npu.npu_indexing(x.npu(), [0], [1], [-1], shrink_axis_mask=1)


def test_scatter_nd_update():
    x, given = torch.zeros(3, 2).npu(), (torch.tensor([[2], [-1]]).npu(), torch.tensor([[1.0, 2], [3, 4]]).npu())
    assert npu.npu_scatter_nd_update(x, *given).tolist() == [[0, 0], [0, 0], [1, 2]]
    assert not x.any()
    assert npu.npu_scatter_nd_update_(x, *given) is x
    assert x.tolist() == [[0, 0], [0, 0], [1, 2]]


def test_gather_sparse_index_and_its_gradient():
    x, index = torch.randn(4, 3).npu().requires_grad_(), torch.tensor([[3, 0], [3, 1]])
    y = npu.npu_gather_sparse_index(x, index.npu())
    assert y.cpu().equal(x.cpu()[index])
    y.sum().backward()
    assert x.grad[:, 0].tolist() == [1, 1, 0, 2]


@pytest.mark.parametrize(("repeats", "dim"), [(3, None), (2, 0), ([2], -1), ([2, 0, 3], 1)])
def test_repeat_interleave_backward(repeats, dim):
    x, is_int = torch.zeros(2, 3, requires_grad=True), isinstance(repeats, int)
    y = x.repeat_interleave(torch.tensor(repeats), dim)
    y.backward(grad := torch.randint_like(y, 9))
    backward = npu.repeat_interleave_backward_int if is_int else npu.repeat_interleave_backward_tensor
    result = backward(grad.npu(), x.npu(), repeats if is_int else torch.tensor(repeats).npu(), dim)
    assert result.cpu().equal(x.grad)
