"""How weights and activations become whole numbers. Profiles in int8 depend on every step of it.

A few channels of a language model are hundreds of times larger than the rest, and would take all
of the 8 bits. So both sides of a product are first turned by the same Hadamard matrix, which
spreads each channel over its block and leaves the product as it was.
"""

import math
from dataclasses import dataclass
from functools import cache

import scipy.linalg
import torch
from torch import Tensor

BLOCK = 32
LARGEST = 127
_PART_WEIGHTS = 2**19


@dataclass(frozen=True)
class Weights:
    whole: Tensor  # [outputs, inputs] of int8
    scales: Tensor  # [outputs]


def round_weights(matrices: list[Tensor]) -> Weights:
    """The matrices, one under the other, with a scale for each row.

    Processors without VNNI add neighbouring products in 16 bits. So the sum of two neighbouring
    weights is kept in range too, and no kernel can overflow.
    """
    width = matrices[0].shape[1]
    whole = torch.empty(sum(map(len, matrices)), width, dtype=torch.int8)
    scales, done = torch.empty(len(whole)), 0
    for matrix in matrices:
        for part in matrix.split(max(1, _PART_WEIGHTS // width)):
            turned, rows = turn(part.float()), slice(done, done := done + len(part))
            pairs = turned[:, ::2] + turned[:, 1::2]
            step = _step(torch.maximum(_largest(turned), _largest(pairs)))
            whole[rows], scales[rows] = turned.div_(step).round_(), step[:, 0] / _block(width)
    return Weights(whole, scales)


def round_activations(turned: Tensor) -> tuple[Tensor, Tensor]:
    """In place: whole numbers in float32, and each row's step. A token's scale is its own."""
    step = _step(_largest(turned))
    return turned.div_(step).round_(), step


def restored(weights: Weights) -> Tensor:
    return turn(weights.whole.float() * weights.scales[:, None])


def turn(rows: Tensor) -> Tensor:
    matrix = _hadamard(_block(rows.shape[1]), rows.device)
    return (rows.reshape(-1, len(matrix)).to(matrix.dtype) @ matrix).float().view(rows.shape)


def _block(width: int) -> int:
    return math.gcd(width, BLOCK)


@cache
def _hadamard(size: int, device: torch.device) -> Tensor:
    """In float64 where this device's float32 product of a row depends on the rows beside it."""
    with torch.inference_mode(False):
        matrix = torch.tensor(scipy.linalg.hadamard(size), dtype=torch.float32, device=device)
        rows = torch.randn(2048, size, generator=torch.Generator().manual_seed(0)).to(device)
        together = rows @ matrix
        steady = all(torch.equal(rows[:n] @ matrix, together[:n]) for n in (6, 9, 15, 32, 75, 250))
        return matrix if steady or device.type == "mps" else matrix.double()


def _largest(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(1, keepdim=True), rows.amin(1, keepdim=True).neg_())


def _step(largest: Tensor) -> Tensor:
    return largest.clamp_(min=1e-30).div_(LARGEST)
