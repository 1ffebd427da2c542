"""Attention for many sequences packed in one row, over keys and values that they share.

transformers calls `attend` in place of its own kernel, so the rest of each architecture runs
as its authors wrote it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

NAME = "ptrue_packed"

# Gathering a key from the pool takes about as long as scoring it against this many queries.
_GATHER_COST = 12


class CannotPack(Exception):
    """The architecture asks something of attention that the packed form does not do."""


@dataclass(frozen=True)
class Span:
    """One sequence's part in a step: the slots of all its tokens, of which the last are new."""

    slots: list[int]
    new: int


class Pool:
    """One row per cache slot, in tensors that are made and grown when they are written."""

    def __init__(self, capacity: int) -> None:
        self.size = capacity
        self._tensors: dict[object, Tensor] = {}

    def __getitem__(self, name: object) -> Tensor:
        return self._tensors[name]

    def write(self, name: object, slots: Tensor, rows: Tensor) -> Tensor:
        tensor = self._tensors.get(name)
        if tensor is None or len(tensor) < self.size:
            grown = rows.new_empty((self.size, *rows.shape[1:]))
            if tensor is not None:
                grown[: len(tensor)] = tensor
            tensor = self._tensors[name] = grown
        return tensor.index_copy_(0, slots, rows)


class _Block:
    """Neighbouring spans that share enough keys to be worth one call of the kernel."""

    def __init__(self, spans: list[Span], start: int, device: torch.device) -> None:
        slots = np.unique(np.concatenate([span.slots for span in spans]))
        # How far back each key lies from each query; negative where it must not be seen.
        distance = np.full((sum(span.new for span in spans), len(slots)), -1, np.int32)
        row = 0
        for span in spans:
            positions = np.arange(len(span.slots), dtype=np.int32)
            columns = np.searchsorted(slots, span.slots)
            distance[row : row + span.new, columns] = positions[-span.new :, None] - positions
            row += span.new
        self.queries = slice(start, start + row)
        self.slots = torch.from_numpy(slots).to(device)
        self._distance = torch.from_numpy(distance).to(device)
        self._masks: dict[int | None, Tensor] = {}

    def mask(self, window: int | None, dtype: torch.dtype) -> Tensor:
        if window not in self._masks:
            hidden = self._distance < 0
            if window is not None:
                hidden |= self._distance >= window
            self._masks[window] = torch.zeros_like(hidden, dtype=dtype).masked_fill_(
                hidden, -torch.inf
            )
        return self._masks[window]


class Step:
    """Everything that the layers of one forward pass need to know about its rows."""

    def __init__(
        self,
        spans: list[Span],
        pool: Pool,
        windows: list[int | None],
        device: torch.device,
        int8: bool = False,
    ) -> None:
        # In float32, the order of a sum depends on the batch. Rounding to 8 bits would now and
        # then blow that last digit up, and so int8 attends in float64, which Apple's GPUs lack.
        self.computed_in = torch.float64 if int8 and device.type != "mps" else None
        self.kept_in = torch.float16 if int8 else None
        self.pool = pool
        self.windows = windows
        self.layers_seen: list[int] = []
        self.slots = torch.tensor([s for x in spans for s in x.slots[-x.new :]], device=device)
        self.blocks: list[_Block] = []
        start = 0
        call_cost = 1_000_000 if device.type != "cpu" else 800 if int8 else 3_000
        for group in _grouped(spans, call_cost):
            self.blocks.append(_Block(group, start, device))
            start = self.blocks[-1].queries.stop


def _grouped(spans: list[Span], call_cost: int) -> list[list[Span]]:
    """Join each span to the group before it if that is cheaper, in query-key pairs."""
    groups: list[list[Span]] = []
    keys: set[int] = set()
    queries = 0
    for span in spans:
        added = set(span.slots) - keys
        together = (queries + span.new + _GATHER_COST) * (len(keys) + len(added))
        apart = (queries + _GATHER_COST) * len(keys) + (span.new + _GATHER_COST) * len(span.slots)
        if groups and together <= apart + call_cost:
            groups[-1].append(span)
            keys |= added
            queries += span.new
        else:
            groups.append([span])
            keys, queries = set(span.slots), span.new
    return groups


def attend(
    module: Any,
    query: Tensor,  # [1, heads, tokens, head width]
    key: Tensor,  # [1, key heads, tokens, head width]
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    packed_step: Step | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    step = packed_step
    if step is None or attention_mask is not None or options.get("s_aux") is not None:
        raise CannotPack
    layer = module.layer_idx
    step.layers_seen.append(layer)
    kept, dtype = step.kept_in or key.dtype, step.computed_in or query.dtype
    keys = step.pool.write((layer, "keys"), step.slots, key[0].transpose(0, 1).to(kept))
    values = step.pool.write((layer, "values"), step.slots, value[0].transpose(0, 1).to(kept))
    # [key heads, group, tokens, head width]
    grouped = query[0].to(dtype).unflatten(0, (key.shape[1], -1))

    def gathered(rows: Tensor, slots: Tensor) -> Tensor:
        # From float16, two steps are quicker than one.
        return rows.index_select(0, slots).to(query.dtype).to(dtype).transpose(0, 1)[:, None]

    outputs = [
        _attention(
            grouped[:, :, block.queries],
            gathered(keys, block.slots),
            gathered(values, block.slots),
            block.mask(step.windows[layer], dtype),
            query.shape[-1] ** -0.5 if scaling is None else scaling,
            options.get("softcap"),
        ).permute(2, 0, 1, 3)
        for block in step.blocks
    ]
    return torch.cat(outputs).to(query.dtype).flatten(1, 2)[None], None


def _attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float, cap: float | None
) -> Tensor:
    if cap is None:
        # CUDA has no fused kernel for a mask with `enable_gqa`. These views copy nothing.
        shape = (-1, queries.shape[1], -1, -1)
        return torch.nn.functional.scaled_dot_product_attention(
            queries, keys.expand(shape), values.expand(shape), mask, scale=scale
        )
    # No fused kernel caps the scores, as Gemma 2 does.
    rows = queries.shape[1:3]
    scores = (queries.flatten(1, 2) @ keys[:, 0].mT).unflatten(1, rows)
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    weights = scores.mul_(scale / cap).tanh_().mul_(cap).add_(mask).softmax(-1)
    mixed: Tensor = (weights.to(values.dtype).flatten(1, 2) @ values[:, 0]).unflatten(1, rows)
    return mixed


# No mask function is registered under this name, so transformers builds no mask of its own.
AttentionInterface.register(NAME, attend)
