"""Ways to multiply whole numbers. All are exact, so the choice among them changes only the time."""

import time
import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import torch
from torch import Tensor

from ptrue.models.local.int8.rounding import LARGEST, Weights

_ZERO = 128  # The x86 kernels take activations with no sign.
_TRIAL_WIDTH, _TRIAL_ROWS = 1024, 96
_PART_WEIGHTS = 2**22


class Kernel(Protocol):
    def __init__(self, weights: Weights) -> None: ...

    def __call__(self, rows: Tensor) -> Tensor:
        """Multiply float32 rows of whole numbers, and apply the weights' scales."""

    def weights(self) -> Weights: ...


class Fbgemm:
    """The quickest on few rows, and slow to prepare."""

    def __init__(self, weights: Weights) -> None:
        self._scales = scales = weights.scales
        zeros = torch.zeros(len(scales), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):  # torch means to retire such tensors.
            held = torch._make_per_channel_quantized_tensor(
                weights.whole, scales.double(), zeros, 0
            )
        engine, torch.backends.quantized.engine = torch.backends.quantized.engine, "fbgemm"
        try:
            self._packed = torch.ops.quantized.linear_prepack(held, None)
        finally:
            torch.backends.quantized.engine = engine
        self._multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default

    def __call__(self, rows: Tensor) -> Tensor:
        product: Tensor = self._multiply(rows, 1.0, _ZERO, self._packed)
        return product

    def weights(self) -> Weights:
        return Weights(torch.ops.quantized.linear_unpack(self._packed)[0].int_repr(), self._scales)


class OneDnn:
    """Quick to prepare, and the one that uses AMX."""

    def __init__(self, weights: Weights) -> None:
        self._scales = weights.scales
        self._zeros = torch.zeros(len(weights.scales), dtype=torch.long)
        shape = [128, weights.whole.shape[1]]
        self._packed = torch.ops.onednn.qlinear_prepack(weights.whole, shape)

    def __call__(self, rows: Tensor) -> Tensor:
        whole = rows.to(torch.int16).add_(_ZERO).to(torch.uint8)
        weights, output = (self._packed, self._scales, self._zeros), (1.0, 0, torch.float32)
        product: Tensor = torch.ops.onednn.qlinear_pointwise.default(
            whole, 1.0, _ZERO, *weights, None, *output, "none", [], ""
        )
        return product

    def weights(self) -> Weights:
        return Weights(self._packed.to_dense().T.contiguous(), self._scales)


class Unpacked:
    """It reads the weights as they lie on disk, so it is ready at once. It needs AVX-512 VNNI."""

    def __init__(self, weights: Weights) -> None:
        if not torch.cpu.get_capabilities().get("avx512_vnni"):
            raise RuntimeError("torch would fall back to a plain loop")
        self._weights = weights

    def __call__(self, rows: Tensor) -> Tensor:
        product = torch._int_mm(rows.to(torch.int8), self._weights.whole.T)
        return product.float().mul_(self._weights.scales)

    def weights(self) -> Weights:
        return self._weights


class Widening:
    """For any device. float32 holds these sums exactly, up to 2 ** 24."""

    def __init__(self, weights: Weights) -> None:
        self._whole, self._scales = weights.whole, weights.scales

    def __call__(self, rows: Tensor) -> Tensor:
        parts = self._whole.split(max(1, _PART_WEIGHTS // self._whole.shape[1]))
        return torch.cat([rows @ part.float().T for part in parts], 1).mul_(self._scales)

    def weights(self) -> Weights:
        return Weights(self._whole.to(torch.int8), self._scales)


class Widened(Widening):
    """The same with the memory and the speed of float32."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(Weights(weights.whole.float(), weights.scales))


@dataclass(frozen=True)
class Cost:
    """In seconds for each weight."""

    kernel: type[Kernel]
    preparing: float
    call: float
    row: float

    def of(self, rows: int) -> float:
        return self.call + self.row * rows


@cache
def measured() -> tuple[Cost, ...]:
    """The integer kernels that run on this processor and are exact on it."""
    if "fbgemm" not in torch.backends.quantized.supported_engines:
        return ()  # They need AVX2, and not all of them say so politely.
    rows, weights = _hardest_case()
    expected, found = Widening(weights)(rows), []
    for kind in Unpacked, OneDnn, Fbgemm:
        try:
            kernel, preparing = _timed(kind, weights, 2)
            (one, call), (many, batch) = (_timed(kernel, part, 4) for part in (rows[:1], rows))
        except (AttributeError, RuntimeError):
            continue
        if torch.equal(one, expected[:1]) and torch.equal(many, expected):
            row = max(0, batch - call) / (len(rows) - 1)
            figures = (x / weights.whole.numel() for x in (preparing, max(0, call - row), row))
            found.append(Cost(kind, *figures))
    return tuple(found)


def _hardest_case() -> tuple[Tensor, Weights]:
    """Full-sized activations, and weights that overflow unless neighbours are the ones paired."""
    generator = torch.Generator().manual_seed(0)
    rows = torch.randint(-127, 128, (_TRIAL_ROWS, _TRIAL_WIDTH), generator=generator).float()
    rows[:, :64] = LARGEST
    large = torch.randint(-127, 128, (_TRIAL_WIDTH, _TRIAL_WIDTH // 2), generator=generator)
    rest = (large.sign() * (LARGEST + 1) - large).clamp(-LARGEST, LARGEST)
    whole = torch.stack([large, rest], dim=2).flatten(1).to(torch.int8)
    return rows, Weights(whole, torch.rand(_TRIAL_WIDTH, generator=generator) + 0.5)


def _timed(work: Any, argument: object, tries: int) -> tuple[Any, float]:
    best = float("inf")
    for _ in range(tries):
        start = time.perf_counter()
        result = work(argument)
        best = min(best, time.perf_counter() - start)
    return result, best
