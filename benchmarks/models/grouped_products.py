"""Eight experts of 4,096 by 1,024, which share the tokens evenly. One token keeps just one of them busy."""

import torch
from torch.nn import functional

from benchmarks.models import WIDTH, Work, cell, random
from cannery import ops

EXPERTS, COLUMNS = 8, 1024
ROWS = {"split_item": 3, "group_type": 0}


def _ends(tokens):
    return torch.tensor([-(-tokens * (expert + 1) // EXPERTS) for expert in range(EXPERTS)])


def _by_group(product):
    """`product(rows, expert)` for each busy expert, as one tensor."""

    def run(ends):
        bounds = enumerate(zip([0, *ends.tolist()], ends.tolist(), strict=False))
        parts = [product(slice(start, stop), expert) for expert, (start, stop) in bounds if stop > start]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    return run


@cell("GroupedMatmul", is_product=True)
def _floats(tokens):
    def ours(x, weight, ends):
        return ops.grouped_matmul([x], [weight], group_list=ends, **ROWS)

    def peer(x, weight, ends):
        return _by_group(lambda rows, expert: x[rows] @ weight[expert])(ends)

    def widened(x, weight, ends):
        return _by_group(lambda rows, expert: (x[rows].float() @ weight[expert].float()).bfloat16())(ends)

    def grouped(x, weight, ends):
        return torch._grouped_mm(x, weight, ends.int())

    return Work(ours, peer, [random(tokens, WIDTH), random(EXPERTS, WIDTH, COLUMNS), _ends(tokens)], [widened, grouped])


def _int8_arguments(tokens):
    factors = random(tokens, WIDTH, dtype=torch.int8), random(EXPERTS, WIDTH, COLUMNS, dtype=torch.int8)
    return [*factors, torch.rand(EXPERTS, COLUMNS) / 1000, torch.rand(tokens) / 100, _ends(tokens)]


def _scaled(x, weight, scale, x_scale, ends, finish=lambda product: product):
    def product(rows, expert):
        return finish((torch._int_mm(x[rows], weight[expert]) * scale[expert]).mul_(x_scale[rows, None]))

    return _by_group(product)(ends)


@cell("GroupedMatmul, int8", is_product=True)
def _int8(tokens):
    def ours(x, weight, scale, x_scale, ends):
        return ops.grouped_matmul(
            [x], [weight], None, [scale], group_list=ends, per_token_scale=x_scale, dtype=1, **ROWS
        )

    return Work(ours, lambda *arguments: _scaled(*arguments, torch.Tensor.bfloat16), _int8_arguments(tokens))


@cell("GroupedMatmulSwigluQuant", is_product=True)
def _swiglu_quant(tokens):
    def ours(x, weight, scale, x_scale, ends):
        return ops.grouped_matmul_swiglu_quant(x, weight, scale, x_scale, None, ends)

    def swiglu(product):
        gate, linear = product.chunk(2, 1)
        return functional.silu(gate).mul_(linear)

    def peer(*arguments):
        activated = _scaled(*arguments, swiglu)
        scale = activated.abs().amax(1) / 127
        return activated.div_(scale[:, None]).round_().to(torch.int8), scale

    return Work(ours, peer, _int8_arguments(tokens))
