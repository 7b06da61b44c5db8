"""Tokens times a square weight. It is stored as [K, N], or "transposed" as [N, K], as in torch's layers."""

import functools

import torch

from benchmarks.models import WIDTH, Work, cell, random
from cannery import DType, ops

GROUP = 128


def _cells(name):
    def register(make):
        cell(name, is_product=True)(functools.partial(make, stored=lambda x: x))
        cell(f"{name}, transposed", is_product=True)(functools.partial(make, stored=lambda x: x.T.contiguous().T))

    return register


def _scales(*shape, dtype=torch.float32):
    return (torch.rand(shape) / 1024).to(dtype)


@_cells("BatchMatMulV3")
def _batch_mat_mul(tokens, stored):
    def widened(x, weight):
        return (x.float() @ weight.float()).bfloat16()

    return Work(
        ops.batch_mat_mul_v3, torch.matmul, [random(tokens, WIDTH), stored(random(WIDTH, WIDTH) / 64)], [widened]
    )


@_cells("QuantBatchMatmulV3 int8")
def _quant_batch_matmul(tokens, stored):
    def ours(x, weight, scale, by_token):
        return ops.quant_batch_matmul_v3(x, weight, scale, None, None, by_token, dtype=DType.bfloat16.code)

    def peer(x, weight, scale, by_token):
        return (torch._int_mm(x, weight) * scale).mul_(by_token[:, None]).bfloat16()

    x, weight = random(tokens, WIDTH, dtype=torch.int8), stored(random(WIDTH, WIDTH, dtype=torch.int8))
    return Work(ours, peer, [x, weight, _scales(WIDTH), _scales(tokens)])


@cell("QuantBatchMatmulV3 MX float8, transposed", is_product=True)
def _mx_matmul(tokens):
    def ours(x, weight, x_scale, scale):
        return ops.quant_batch_matmul_v3(
            x, weight, scale, None, None, x_scale, dtype=DType.bfloat16.code, transpose_x2=True
        )

    def dequantised(x, scale):
        return x.bfloat16().view(len(x), -1, 32).mul_(scale.bfloat16().view(len(x), -1, 1)).view(x.shape)

    def peer(x, weight, x_scale, scale):
        return dequantised(x, x_scale) @ dequantised(weight, scale).T

    operands = [random(rows, WIDTH, dtype=torch.float8_e4m3fn) for rows in (tokens, WIDTH)]
    codes = [torch.randint(122, 126, (rows, WIDTH // 64, 2), dtype=torch.uint8) for rows in (tokens, WIDTH)]
    return Work(ours, peer, [*operands, *(each.view(torch.float8_e8m0fnu) for each in codes)])


@_cells("WeightQuantBatchMatmulV2 int8")
def _weight_int8(tokens, stored):
    def peer(x, weight, scale):
        return x @ weight.bfloat16().mul_(scale)

    def fused(x, weight, scale):
        return torch._weight_int8pack_mm(x, weight.T, scale)

    weight = stored(random(WIDTH, WIDTH, dtype=torch.int8))
    arguments = [random(tokens, WIDTH), weight, _scales(WIDTH, dtype=torch.bfloat16)]
    return Work(ops.weight_quant_batch_matmul_v2, peer, arguments, [fused] * (weight.T.is_contiguous() and tokens == 1))


@cell("WeightQuantBatchMatmulV2 int4 in groups", is_product=True)
def _weight_int4(tokens):
    """torch's own kernel gets the weight packed beforehand, in a layout of its own."""
    numbers = torch.randint(-8, 8, (WIDTH, WIDTH), dtype=torch.int32)
    scale, as_bytes = _scales(WIDTH // GROUP, WIDTH, dtype=torch.bfloat16) * 16, numbers.to(torch.int8)
    for_torch = torch._convert_weight_to_int4pack_for_cpu((numbers + 8).T.contiguous(), 1)
    with_zeros = torch.stack([scale, torch.zeros_like(scale)], -1)

    def peer(x, weight, scale):
        return x @ as_bytes.bfloat16().view(-1, GROUP, WIDTH).mul_(scale[:, None]).view(WIDTH, WIDTH)

    def fused(x, weight, scale):
        return torch._weight_int4pack_mm_for_cpu(x, for_torch, GROUP, with_zeros)

    ours = functools.partial(ops.weight_quant_batch_matmul_v2, antiquant_group_size=GROUP)
    arguments = [random(tokens, WIDTH), ops.convert_weight_to_int4_pack(numbers), scale]
    return Work(ours, peer, arguments, [fused] * (tokens == 1))
