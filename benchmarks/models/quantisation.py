import functools

import torch

from benchmarks.models import WIDTH, Work, cell, random
from cannery import DType, ops

FLOAT8 = torch.float8_e4m3fn


def _by_rows(x, greatest):
    x = x.float()
    scale = x.abs().amax(-1, keepdim=True) / greatest
    return x / scale, scale.squeeze(-1)


@cell("DynamicQuant")
def _dynamic_quant(tokens):
    def peer(x):
        y, scale = _by_rows(x, 127)
        return y.round_().to(torch.int8), scale

    return Work(ops.dynamic_quant, peer, [random(tokens, WIDTH)])


@cell("AscendQuantV2")
def _ascend_quant(tokens):
    def peer(x, scale, offset):
        return torch.addcmul(offset.float(), x.float(), scale.float()).round_().clamp_(-128, 127).to(torch.int8)

    return Work(ops.ascend_quant_v2, peer, [random(tokens, WIDTH), 30 * random(WIDTH), random(WIDTH)])


@cell("DynamicBlockQuant")
def _block_quant(tokens):
    def peer(x):
        y, scale = _by_rows(x.unflatten(-1, (-1, 128)), 448)
        return y.to(FLOAT8).flatten(-2), scale

    ours = functools.partial(ops.dynamic_block_quant, dst_type=DType.float8_e4m3fn.code)
    return Work(ours, peer, [random(tokens, WIDTH)])


@cell("DynamicMxQuant")
def _mx_quant(tokens):
    def peer(x):
        blocks = x.unflatten(-1, (-1, 32))
        code = ((blocks.abs().amax(-1, keepdim=True).view(torch.int16) >> 7) - 8).clamp_(min=0)
        inverse = (254 - code << 7).view(torch.bfloat16)
        y = (blocks * inverse).clamp_(-448, 448).to(FLOAT8).flatten(-2)
        return y, code.to(torch.uint8).view(tokens, -1, 2)

    def ours(x):
        y, scale = ops.dynamic_mx_quant(x, dst_type=DType.float8_e4m3fn.code)
        return y, scale.view(torch.uint8)  # torch.compile has no float8_e8m0 on the CPU

    return Work(ours, peer, [random(tokens, WIDTH)])
