"""Putting int8 layers in the place of a network's matrices."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from ptrue.models.local import hardware
from ptrue.models.local.int8 import kernels
from ptrue.models.local.int8.rounding import (
    Weights,
    restored,
    round_activations,
    round_weights,
    turn,
)
from ptrue.models.local.int8.weight_cache import WeightCache

# Layers that read the same input, which is then rounded once and multiplied once.
_SIBLINGS = (
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
    ("query_proj", "key_proj", "value_proj"),
)
_LEAST_BLOCK = 16
_FEWEST_OUTPUTS = 16  # A narrower layer is a gate or a classifier: cheap, and touchy.


class _Product:
    """It starts on the kernel that is ready soonest, which suits a single question.

    It moves to another once it has lost as much time as the move will take. On some processors
    one is quicker for a single question and another for a batch, so it may move again.
    """

    def __init__(
        self, weights: Weights, sizes: list[int], device: torch.device, low_memory: bool
    ) -> None:
        costs = kernels.measured() if device.type == "cpu" else ()
        self._costs = sorted(costs, key=lambda cost: cost.preparing)
        portable = kernels.Widening if low_memory else kernels.Widened
        kind = self._costs[0].kernel if costs else portable
        self.kernel = kind(Weights(weights.whole.to(device), weights.scales.to(device)))
        self.sizes = sizes
        self.finely = False
        self._lost: dict[kernels.Cost, float] = {}
        # Or every layer would move in the same step, and one request would wait for them all.
        self._patience = random.Random().uniform(0.4, 1.6)
        self._last: tuple[Tensor, Sequence[Tensor]] | None = None

    def part(self, index: int, inputs: Tensor) -> Tensor:
        if not index or self._last is None or self._last[0] is not inputs:
            rows = turn(inputs.reshape(-1, inputs.shape[-1]))
            outputs = self._multiply(rows, self.finely).view(*inputs.shape[:-1], -1)
            self._last = inputs, outputs.split(self.sizes, -1)
            self.account(len(rows))
        own = self._last[1][index]
        if index == len(self.sizes) - 1:
            self._last = None
        return own

    def _multiply(self, rows: Tensor, finely: bool) -> Tensor:
        whole, steps = round_activations(rows.clone() if finely else rows)
        outputs: Tensor = self.kernel(whole).mul_(steps)
        return outputs + self._multiply(rows - whole * steps, False) if finely else outputs

    def account(self, rows: int, calls: int = 1) -> None:
        for other in self._costs[1:]:
            saving = calls * (self._costs[0].of(rows) - other.of(rows))
            self._lost[other] = max(0, self._lost.get(other, 0) + saving)
        due = [cost for cost, lost in self._lost.items() if lost > self._patience * cost.preparing]
        if due:
            best = min(due, key=lambda cost: cost.of(rows))
            self.kernel = best.kernel(self.kernel.weights())
            # Once the weights are packed, unpacking them would save nothing.
            rest = [c for c in self._costs if c is not best and c.kernel is not kernels.Unpacked]
            self._costs, self._lost, self._patience = [best, *rest], {}, 2 * self._patience
            hardware.release_memory(torch.device("cpu"))


class Int8Linear(nn.Module):
    def __init__(self, product: _Product, index: int, bias: Tensor | None) -> None:
        super().__init__()
        self.product, self._index = product, index
        self.bias = None if bias is None else nn.Parameter(bias.float(), requires_grad=False)

    @cached_property
    def weight(self) -> Tensor:
        """For the few architectures that reach into a layer in place of calling it."""
        parts: Sequence[Tensor] = restored(self.product.kernel.weights()).split(self.product.sizes)
        return parts[self._index]

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.product.part(self._index, inputs.float())
        return outputs if self.bias is None else outputs + self.bias


def round_layers(
    network: nn.Module, fingerprint: str, device: torch.device, low_memory: bool = False
) -> None:
    cache = WeightCache(fingerprint)
    for names in list(_groups(network)):
        layers: list[Any] = [network.get_submodule(name) for name in names]
        matrices = list(map(_matrix, layers))
        weights = cache.get(
            "+".join([names[0], *_ends(names[1:])]), partial(round_weights, matrices)
        )
        product = _Product(weights, list(map(len, matrices)), device, low_memory)
        for index, (name, layer) in enumerate(zip(names, layers, strict=True)):
            network.set_submodule(name, Int8Linear(product, index, layer.bias))
            hardware.page_out(layer.weight.data)
    hardware.release_memory(torch.device("cpu"))


def is_rounded(network: nn.Module) -> bool:
    return any(not product.finely for product in _products(network))


@contextmanager
def finely(network: nn.Module) -> Iterator[None]:
    """Also multiply what rounding leaves over, so that two ways of attending can be compared.

    Otherwise a last digit that differs can grow into a gap as large as a true fault's.
    """
    products = _products(network)
    try:
        for product in products:
            product.finely = True
        yield
    finally:
        for product in products:
            product.finely = False


def settle(network: nn.Module, rows: int) -> None:
    """Move now to the kernels that a long run would end on, with this many tokens in a step."""
    for product in _products(network):
        product.account(rows, calls=10**6)


def _products(network: nn.Module) -> list[_Product]:
    return [layer.product for layer in network.modules() if isinstance(layer, Int8Linear)]


def _groups(network: nn.Module) -> Iterator[list[str]]:
    for path, parent in network.named_modules():
        left = [name for name, layer in parent.named_children() if _suits(layer)]
        together = [
            names
            for names in _SIBLINGS
            if set(names) <= set(left)
            and len({_matrix(parent.get_submodule(name)).shape[1] for name in names}) == 1
        ]
        alone = [(name,) for name in left if not any(name in names for names in together)]
        for names in together + alone:
            yield [f"{path}.{name}".removeprefix(".") for name in names]


def _suits(layer: nn.Module) -> bool:
    if type(layer) not in (nn.Linear, Conv1D):
        return False
    outputs, inputs = _matrix(layer).shape
    return outputs >= _FEWEST_OUTPUTS and inputs % _LEAST_BLOCK == 0


def _matrix(layer: Any) -> Tensor:
    matrix: Tensor = layer.weight.data
    return matrix.T if type(layer) is Conv1D else matrix


def _ends(names: Sequence[str]) -> list[str]:
    return [name.rpartition(".")[2] for name in names]
