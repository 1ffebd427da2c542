"""Loading a network, with its matrices laid out for the fastest kernel on this CPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoModelForCausalLM
from transformers.pytorch_utils import Conv1D

from ptrue.models.local.checkpoint import Checkpoint
from ptrue.models.local.hardware import has_bfloat16, release_memory

# Packing needs two float32 copies of what it packs, so a larger matrix is cut into parts.
_PART_WEIGHTS = 2**24


class PackedLinear(nn.Module):
    """A linear layer for FBGEMM: weights held in 16 bits, arithmetic in float32.

    A 16-bit checkpoint keeps its values this way, takes half the memory of float32, and is
    multiplied at least as fast as by torch's default kernel at every batch size.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self.bias = None if bias is None else nn.Parameter(bias, requires_grad=False)
        rows = max(1, _PART_WEIGHTS // weight.shape[1])
        self._parts = [
            torch.ops.quantized.linear_prepack_fp16(
                weight[start : start + rows].float().contiguous(),
                None if bias is None else bias[start : start + rows].float(),
            )
            for start in range(0, len(weight), rows)
        ]

    @cached_property
    def weight(self) -> Tensor:
        """For the few architectures that reach into a layer in place of calling it."""
        parts = [torch.ops.quantized.linear_unpack_fp16(part)[0] for part in self._parts]
        return torch.cat(parts).to(self._dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        wide = inputs.float()
        parts = [torch.ops.quantized.linear_dynamic_fp16(wide, part) for part in self._parts]
        return (torch.cat(parts, -1) if len(parts) > 1 else parts[0]).to(inputs.dtype)


class NarrowEmbedding(nn.Module):
    """The token table, kept as stored. Only the rows that are looked up are widened."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight)
        self._dtype = dtype

    def forward(self, tokens: Tensor) -> Tensor:
        return self.weight[tokens].to(self._dtype)


def load_network(
    checkpoint: Checkpoint, config: Any, device: torch.device, dtype: torch.dtype
) -> Any:
    packs = (
        device.type == "cpu"
        and "fbgemm" in torch.backends.quantized.supported_engines
        and not (dtype == torch.bfloat16 and has_bfloat16(device))
        and not hasattr(config, "quantization_config")
    )
    network, loading = (
        _read_as_stored(checkpoint, config)
        if packs
        else AutoModelForCausalLM.from_pretrained(
            checkpoint.identity.name,
            revision=checkpoint.identity.revision,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    )
    if loading["missing_keys"]:  # transformers would carry on with random weights in their place.
        raise ValueError(f"its files lack the weight {min(loading['missing_keys'])}.")
    network.eval().requires_grad_(False)
    if not packs:
        return network.to(device)
    _widen_constants(network, dtype)
    _pack_matrices(network, dtype)
    if type(table := network.get_input_embeddings()) is nn.Embedding:
        network.set_input_embeddings(NarrowEmbedding(table.weight.data, dtype))
    for parameter in network.parameters():
        parameter.data = parameter.data.to(dtype)
    return network


def _read_as_stored(checkpoint: Checkpoint, config: Any) -> Any:
    """Read, not mapped, so that each matrix's memory is given back as soon as it is packed."""
    weights: dict[str, Tensor] = {}
    for path in checkpoint.weights:
        weights |= safetensors.torch.load_file(path, backend="pread")
    stored = max(weights.values(), key=Tensor.numel).dtype
    architecture: Any = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    if architecture.config_class is not type(config):  # The text part of a multimodal model.
        config = config.get_text_config()
    return architecture.from_pretrained(
        None, config=config, state_dict=weights, dtype=stored, output_loading_info=True
    )


def _widen_constants(network: Any, dtype: torch.dtype) -> None:
    """Compute again the constants, such as Gemma's embedding scale, that were made in 16 bits."""
    for name, buffer in list(network.named_non_persistent_buffers()):
        if buffer.is_floating_point() and buffer.dtype.itemsize < dtype.itemsize:
            owner, _, attribute = name.rpartition(".")
            module = network.get_submodule(owner)
            setattr(module, attribute, buffer.to(dtype))
            network._init_weights(module)  # It leaves alone the weights that were loaded.


def _pack_matrices(network: nn.Module, dtype: torch.dtype) -> None:
    def pack(name: str) -> None:
        layer: Any = network.get_submodule(name)
        weight = layer.weight.T if type(layer) is Conv1D else layer.weight
        if _fits_float16(weight):
            network.set_submodule(name, PackedLinear(weight, layer.bias, dtype))

    names = [name for name, layer in network.named_modules() if type(layer) in (nn.Linear, Conv1D)]
    with ThreadPoolExecutor(min(4, torch.get_num_threads())) as threads:
        for done, _ in enumerate(threads.map(pack, names), 1):
            if done % 16 == 0 or done == len(names):
                release_memory(torch.device("cpu"))  # Else the float32 copies leave a GB of holes.


def _fits_float16(weight: Tensor) -> bool:
    """True of 16-bit weights in float16's range, which round by 3e-8 at most."""
    low, high = weight.aminmax()
    return weight.dtype.itemsize == 2 and max(-float(low), float(high)) < 65_000
