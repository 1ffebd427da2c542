"""Layers that keep a 16-bit checkpoint's weights in 16 bits.

All but `NativeLinear` compute in float32, and so give its results in half its memory.
"""

import threading
from functools import cached_property

import torch
from torch import Tensor, nn

# Widening takes a float32 copy or two, so a larger matrix is handled in parts.
_PART_WEIGHTS = 2**24

_per_thread = threading.local()


def can_pack(device: torch.device) -> bool:
    return device.type == "cpu" and "fbgemm" in torch.backends.quantized.supported_engines


def fits_float16(weight: Tensor) -> bool:
    """True of 16-bit weights in float16's range, which it rounds by 3e-8 at most."""
    low, high = weight.aminmax()
    return weight.dtype.itemsize == 2 and max(-float(low), float(high)) < 65_000


class _Linear(nn.Module):
    def __init__(self, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.bias = None if bias is None else nn.Parameter(bias, requires_grad=False)
        self._dtype = dtype

    def _joined(self, parts: list[Tensor]) -> Tensor:
        outputs = torch.cat(parts, -1) if len(parts) > 1 else parts[0]
        return (outputs if self.bias is None else outputs.add_(self.bias)).to(self._dtype)


class PackedLinear(_Linear):
    """For x86 CPUs: laid out once for FBGEMM, which widens each weight inside its kernel."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__(bias, dtype)
        self._parts = [
            torch.ops.quantized.linear_prepack_fp16(_widened(part), None) for part in _parts(weight)
        ]

    @cached_property
    def weight(self) -> Tensor:
        """For the few architectures that reach into a layer in place of calling it."""
        parts = [torch.ops.quantized.linear_unpack_fp16(part)[0] for part in self._parts]
        return torch.cat(parts).to(self._dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        multiply, wide = torch.ops.quantized.linear_dynamic_fp16, inputs.float()
        return self._joined([multiply(wide, part) for part in self._parts])


class NativeLinear(_Linear):
    """For x86 CPUs that multiply bfloat16: laid out once for oneDNN, and not at each call."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__(bias, dtype)
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype).contiguous(), 128)

    @cached_property
    def weight(self) -> Tensor:
        dense: Tensor = self._packed.to_dense()
        return dense

    def forward(self, inputs: Tensor) -> Tensor:
        multiply = torch.ops.mkldnn._linear_pointwise
        return self._joined([multiply(inputs.to(self._dtype), self._packed, None, "none", [], "")])


class WideningLinear(_Linear):
    """For any device that is short of memory: the weights are widened anew at each call."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__(bias, dtype)
        self.stored = nn.Buffer(weight)

    @property
    def weight(self) -> Tensor:
        return self.stored.to(self._dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        wide = inputs.to(self._dtype)
        return self._joined([wide @ part.to(self._dtype).T for part in _parts(self.stored)])


class WideningEmbedding(nn.Module):
    """The token table. Only the rows that are looked up are widened."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight)
        self._dtype = dtype

    def forward(self, tokens: Tensor) -> Tensor:
        return self.weight[tokens].to(self._dtype)


def _widened(part: Tensor) -> Tensor:
    """A float32 copy, in a buffer that is used again: fresh pages would double the load time."""
    if len(getattr(_per_thread, "buffer", ())) < part.numel():
        _per_thread.buffer = torch.empty(part.numel())
    buffer: Tensor = _per_thread.buffer
    return buffer[: part.numel()].view(part.shape).copy_(part)


def _parts(weight: Tensor) -> tuple[Tensor, ...]:
    return tuple(weight.split(max(1, _PART_WEIGHTS // weight.shape[1])))
