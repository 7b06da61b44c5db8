import pytest
import torch

import torch_npu
from cannery import DType
from cannery.torch.npu.narrow import packed, unpacked


def test_a_format_is_a_tag_on_a_copy():
    x = torch.randn(3, 5).npu()
    blocked = torch_npu.npu_format_cast(x, torch_npu.Format.FRACTAL_NZ)
    assert [torch_npu.get_npu_format(each) for each in (x, blocked, blocked.t(), x[None, None] + 1)] == [2, 29, 29, 0]
    assert torch.equal(blocked, x)
    assert torch_npu.get_npu_format(torch_npu.npu_format_cast_(x, 3)) == torch_npu.get_npu_format(x) == 3
    with pytest.raises(RuntimeError, match="acl_format is 99"):
        torch_npu.npu_format_cast(x, 99)


@pytest.mark.soc("ascend950")
def test_casts_to_dtypes_that_torch_lacks():
    x = torch.tensor([[0.5, -6, 1.4, 3]]).npu()
    pairs = torch_npu.npu_dtype_cast(x, torch_npu.float4_e2m1fn_x2)
    assert (pairs.dtype, pairs.tolist()) == (torch.uint8, [[0xF1, 0x53]])
    assert torch_npu.npu_dtype_cast(pairs, torch.float16, torch_npu.float4_e2m1fn_x2).tolist() == [[0.5, -6, 1.5, 3]]
    codes = torch_npu.npu_dtype_cast(x, torch_npu.hifloat8)
    assert torch_npu.npu_dtype_cast(codes, torch.float32, torch_npu.hifloat8).tolist() == [[0.5, -6, 1.375, 3]]


def test_int4_is_packed_from_the_low_half_on():
    words = torch.tensor([[0x76543210], [-1]], dtype=torch.int32).npu()
    assert unpacked(words, DType.int4).view(torch.uint8).tolist() == [[*range(8)], [15] * 8]
    assert torch.equal(packed(unpacked(words, DType.int4)), words)
    assert unpacked(words.repeat(1, 2).t(), DType.int4).shape == (16, 2)


def test_what_the_chip_or_the_stand_in_lacks_is_refused_by_name():
    x = torch.ones(2).npu()
    with pytest.raises(RuntimeError, match="npu_dtype_cast: dtype is hifloat8, which ascend910b lacks"):
        torch_npu.npu_dtype_cast(x, torch_npu.hifloat8)
    with pytest.raises(NotImplementedError, match="all are on the cpu"):
        torch_npu.npu_dtype_cast(x.cpu(), torch.float16)
    for unserved in (torch_npu.npu_yolo_boxes_encode, torch.ops.npu.npu_yolo_boxes_encode):
        with pytest.raises(NotImplementedError, match="npu_yolo_boxes_encode"):
            unserved(x)
    assert not hasattr(torch_npu, "npu_no_such_function")
