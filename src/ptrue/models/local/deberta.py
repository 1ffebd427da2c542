"""DeBERTa-v3's forward pass with no padding, and with its position tables worked out once.

transformers projects all 512 relative positions again at each call, and scores every token
against them all. For a few short pairs, that is much of the time.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position


def suits(config: Any) -> bool:
    return (
        config.model_type == "deberta-v2"
        and all(getattr(config, name, 0) for name in ("relative_attention", "share_att_key"))
        and getattr(config, "position_buckets", 0) > 0
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
        and not (config.position_biased_input or config.type_vocab_size)
        and not getattr(config, "conv_kernel_size", 0)
    )


class Unpadded:
    def __init__(self, base: Any) -> None:
        self._base, self._heads = base, base.config.num_attention_heads
        with torch.inference_mode():
            table = base.encoder.get_rel_embedding()
            own = (layer.attention.self for layer in base.encoder.layer)
            self._tables = [
                (self._split(one.query_proj(table)), self._split(one.key_proj(table)))
                for one in own
            ]

    def layers(self, batch: Sequence[Sequence[int]]) -> Iterator[Tensor]:
        """The states after each layer, with the sequences end to end: [tokens, width]."""
        tokens = torch.tensor([[t for one in batch for t in one]], device=self._base.device)
        sizes = list(map(len, batch))
        places = list(map(self._places, sizes))
        states = self._base.embeddings(input_ids=tokens)[0]
        for layer, tables in zip(self._base.encoder.layer, self._tables, strict=True):
            one = layer.attention.self
            projected = (one.query_proj(states), one.key_proj(states), one.value_proj(states))
            parts = zip(*(self._split(x).split(sizes, 1) for x in projected), places, strict=True)
            mixed = torch.cat([_attend(q, k, v, own, *tables) for q, k, v, own in parts]).flatten(1)
            states = layer.attention.output(mixed, states)
            yield (states := layer.output(layer.intermediate(states), states))

    def _split(self, rows: Tensor) -> Tensor:
        return rows.view(len(rows), self._heads, -1).transpose(0, 1)

    def _places(self, size: int) -> tuple[slice, Tensor]:
        """The table's rows that this many tokens use, and which one each pair of tokens takes."""
        encoder, positions = self._base.encoder, torch.arange(size, device=self._base.device)
        buckets = encoder.position_buckets
        apart = positions[:, None] - positions
        rows = make_log_bucket_position(apart, buckets, encoder.max_relative_positions).long()
        rows = (rows + buckets).clamp(0, 2 * buckets - 1)
        first, last = map(int, rows.aminmax())
        return slice(first, last + 1), (rows - first).expand(self._heads, -1, -1)


def _attend(
    query: Tensor,  # [heads, tokens, head width]
    key: Tensor,
    value: Tensor,
    places: tuple[slice, Tensor],
    place_queries: Tensor,  # [heads, relative positions, head width]
    place_keys: Tensor,
) -> Tensor:
    used, rows = places
    scores = (query @ place_keys[:, used].mT).gather(2, rows)
    scores += (place_queries[:, used] @ key.mT).gather(1, rows)
    scale = (3 * query.shape[-1]) ** -0.5
    weights = torch.baddbmm(scores, query, key.mT, beta=scale, alpha=scale).softmax(-1)
    return (weights @ value).transpose(0, 1)
