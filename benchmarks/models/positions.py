"""Rotary embeddings of 32 heads of 128, with 8 key heads; and the movements around them."""

import functools

import torch

from benchmarks.models import WIDTH, Work, cell, random
from cannery import ops
from tests.catalog.records import RECORDS

HEAD, KEY_HEADS, POSITIONS = 128, 8, 4096
HEADS = WIDTH // HEAD


def _tables(*shape):
    angles = 7 * torch.rand(shape)
    return angles.cos().bfloat16(), angles.sin().bfloat16()


@cell("RotaryPositionEmbedding")
def _halves(tokens):
    arguments = [random(1, tokens, HEADS, HEAD), *_tables(1, tokens, 1, HEAD)]
    return Work(ops.rotary_position_embedding, RECORDS["RotaryPositionEmbedding"].peer, arguments)


@cell("RotaryPositionEmbedding, interleave")
def _neighbours(tokens):
    def peer(x, cos, sin):
        return x * cos + torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2) * sin

    arguments = [random(1, tokens, HEADS, HEAD), *_tables(1, tokens, 1, HEAD)]
    return Work(functools.partial(ops.rotary_position_embedding, mode=1), peer, arguments)


@cell("InterleaveRope")
def _interleave_rope(tokens):
    arguments = [random(tokens, WIDTH // 64, 1, 64), *_tables(tokens, 1, 1, 64)]
    return Work(ops.interleave_rope, RECORDS["InterleaveRope"].peer, arguments)


@cell("ApplyRotaryPosEmb")
def _in_place(tokens):
    # One angle for both members of a pair, so that values stay bounded however often they are turned.
    cos, sin = (table.repeat(1, 1, 1, 2) for table in _tables(1, tokens, 1, HEAD // 2))
    arguments = [random(1, tokens, HEADS, HEAD), random(1, tokens, KEY_HEADS, HEAD), cos, sin]
    return Work(ops.apply_rotary_pos_emb, RECORDS["ApplyRotaryPosEmb"].peer, arguments)


@cell("RopeWithSinCosCache")
def _by_position(tokens):
    query, key = random(tokens, WIDTH), random(tokens, KEY_HEADS * HEAD)
    return Work(
        functools.partial(ops.rope_with_sin_cos_cache, numQHeads=HEADS, numKHeads=KEY_HEADS, headSize=HEAD),
        functools.partial(RECORDS["RopeWithSinCosCache"].peer, headSize=HEAD),
        [torch.arange(tokens), query, key, torch.cat(_tables(POSITIONS, HEAD // 2), -1)],
        moved=2 * (query.nbytes + key.nbytes) + 2 * tokens * HEAD,
    )
