"""Loading a network, with its matrices laid out for the fastest kernel on this CPU."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM
from transformers.pytorch_utils import Conv1D

from ptrue.models.local.hardware import has_bfloat16
from ptrue.models.protocol import Identity


class PackedLinear(nn.Module):
    """A linear layer for FBGEMM: weights held in 16 bits, arithmetic in float32.

    A 16-bit checkpoint loses nothing this way, takes half the memory of float32, and outruns
    torch's default kernel at every batch size.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(
            weight.float().contiguous(), None if bias is None else bias.float().clone()
        )

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.quantized.linear_dynamic_fp16(inputs.float(), self._packed)
        return outputs.to(inputs.dtype)


def load_network(identity: Identity, device: torch.device, dtype: torch.dtype) -> Any:
    packs = (
        device.type == "cpu"
        and "fbgemm" in torch.backends.quantized.supported_engines
        and not (dtype == torch.bfloat16 and has_bfloat16(device))
    )
    # Loaded as stored and converted layer by layer, the model is never in memory at full width.
    network: Any = AutoModelForCausalLM.from_pretrained(
        identity.name,
        revision=identity.revision,
        dtype="auto" if packs else dtype,
        use_safetensors=True,
        trust_remote_code=False,
    )
    network.eval().requires_grad_(False)
    if not packs:
        return network.to(device)
    _pack_matrices(network)
    # Buffers stay as they are: rotary frequencies need float32 in any precision.
    for parameter in network.parameters():
        parameter.data = parameter.data.to(dtype, copy=True)
    return network


def _pack_matrices(network: nn.Module) -> None:
    def pack(name: str) -> None:
        layer: Any = network.get_submodule(name)
        weight = layer.weight.T if type(layer) is Conv1D else layer.weight
        if _fits_float16(weight):
            network.set_submodule(name, PackedLinear(weight, layer.bias))

    names = [name for name, layer in network.named_modules() if type(layer) in (nn.Linear, Conv1D)]
    with ThreadPoolExecutor(min(4, torch.get_num_threads())) as threads:
        list(threads.map(pack, names))


def _fits_float16(weight: Tensor) -> bool:
    """True of 16-bit weights in float16's range, which round by 3e-8 at most."""
    low, high = weight.aminmax()
    return weight.dtype.itemsize == 2 and max(-float(low), float(high)) < 65_000
