"""CLIP's attention pool, computing only the one output that is used."""

from typing import Any

import torch
from torch import Tensor


def attention_pool(pool: Any, features: Tensor) -> Tensor:
    """Equal to open_clip's `AttentionPool2d.forward`, at about a fortieth of the arithmetic.

    Only the mean token asks a question. So the key weights can be applied to that one query,
    and the value weights to the one weighted sum, instead of to all 50 tokens. The key's bias
    moves every score alike and cancels in the softmax.
    """
    tokens = features.flatten(2).transpose(1, 2)
    tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], 1) + pool.positional_embedding
    count, _, width = tokens.shape
    heads = pool.num_heads

    query = pool.q_proj(tokens[:, 0]).view(count, heads, -1) * (width // heads) ** -0.5
    probe = torch.einsum("nhd,hdc->nhc", query, pool.k_proj.weight.view(heads, -1, width))
    attention = torch.einsum("nhc,ntc->nht", probe, tokens).softmax(-1)
    summary = torch.einsum("nht,ntc->nhc", attention, tokens)
    values = torch.einsum("nhc,hdc->nhd", summary, pool.v_proj.weight.view(heads, -1, width))
    return pool.c_proj(values.flatten(1) + pool.v_proj.bias)
