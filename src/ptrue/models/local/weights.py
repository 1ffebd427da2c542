"""Loading a network, in the layout that suits the device and its memory."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import safetensors.torch
import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers import AutoTokenizer
from transformers.pytorch_utils import Conv1D

from ptrue.models.local import hardware, narrow_layers
from ptrue.models.local.checkpoint import Checkpoint, find_checkpoint
from ptrue.models.local.int8.layers import round_layers
from ptrue.models.local.loading import architecture_of, loader_of


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    source = checkpoint.tokenizer
    return AutoTokenizer.from_pretrained(
        source.name, revision=source.revision or "main", trust_remote_code=False
    )


def load_network(
    checkpoint: Checkpoint, config: Any, device: torch.device, precision: str, low_memory: bool
) -> Any:
    dtype, int8 = hardware.DTYPES[precision], precision == "int8"
    wide_bytes = 2 * sum(path.stat().st_size for path in checkpoint.weights)
    short = low_memory or wide_bytes > 0.7 * hardware.free_memory(device)
    narrow = int8 or narrow_layers.can_pack(device) or (short and dtype == torch.float32)
    narrow = narrow and not hasattr(config, "quantization_config")
    loaded: Any = (
        _read_as_stored(checkpoint, config, mapped=int8)
        if narrow
        else loader_of(config).from_pretrained(
            checkpoint.base.name,
            revision=checkpoint.base.revision,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    )
    network, loading = loaded
    if loading["missing_keys"]:  # transformers would carry on with random weights in their place.
        raise ValueError(f"its files lack the weight {min(loading['missing_keys'])}.")
    network.eval().requires_grad_(False)
    if checkpoint.adapter:
        # Packing rounds to float16 anyway, and bfloat16 would lose eight times more of the update.
        packed = narrow and network.dtype.itemsize == 2
        checkpoint.adapter.merge_into(network, torch.float16 if packed else None)
    if dtype == torch.bfloat16:
        _widen_logits(network, device)
    if narrow:
        _widen_constants(network, dtype)
        if int8:
            round_layers(network.base_model, checkpoint.identity.fingerprint, device, short)
        _replace_matrices(network, device, dtype)
        if type(table := network.get_input_embeddings()) is nn.Embedding:
            network.set_input_embeddings(narrow_layers.WideningEmbedding(table.weight.data, dtype))
            if int8:  # Packing a tied output layer has read all of it.
                hardware.page_out(table.weight.data)
        for parameter in network.parameters():
            parameter.data = parameter.data.to(dtype)
    if device.type == "cpu" and not short:
        hardware.reuse_freed_memory()
    return network.to(device)


def _read_as_stored(checkpoint: Checkpoint, config: Any, mapped: bool) -> Any:
    """If read, a matrix's memory is given back once it is packed. If mapped, it may go unread."""
    weights: dict[str, Tensor] = {}
    for path in checkpoint.weights:
        weights |= safetensors.torch.load_file(path, backend="mmap" if mapped else "pread")
    stored = max(weights.values(), key=Tensor.numel).dtype
    architecture = architecture_of(config)
    if architecture.config_class is not type(config):  # The text part of a multimodal model.
        config = config.get_text_config()
    return architecture.from_pretrained(
        None, config=config, state_dict=weights, dtype=stored, output_loading_info=True
    )


def pack_exactly(network: nn.Module) -> None:
    """Speed up a float32 network on a CPU, in the layers that were stored in 16 bits."""
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Linear and narrow_layers.can_pack(layer.weight.device):
            narrow = layer.weight.data.half()
            if torch.equal(narrow.float(), layer.weight.data):
                packed = narrow_layers.PackedLinear(narrow, layer.bias, torch.float32)
                network.set_submodule(name, packed)


def _widen_logits(network: Any, device: torch.device) -> None:
    """bfloat16 would round a logit of 20 to an eighth, and so tie many confidences."""
    layer = network.get_output_embeddings()
    if type(layer) is nn.Linear and narrow_layers.fits_float16(layer.weight.data):
        packs = narrow_layers.can_pack(device)
        kind = narrow_layers.PackedLinear if packs else narrow_layers.WideningLinear
        network.set_output_embeddings(kind(layer.weight.data, layer.bias, torch.float32))


def _widen_constants(network: Any, dtype: torch.dtype) -> None:
    """Compute again the constants, such as Gemma's embedding scale, that were made in 16 bits."""
    for name, buffer in list(network.named_non_persistent_buffers()):
        if buffer.is_floating_point() and buffer.dtype.itemsize < dtype.itemsize:
            owner, _, attribute = name.rpartition(".")
            module = network.get_submodule(owner)
            setattr(module, attribute, buffer.to(dtype))
            network._init_weights(module)  # It leaves alone the weights that were loaded.


def _replace_matrices(network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    kind: Any = narrow_layers.WideningLinear
    if narrow_layers.can_pack(device):
        native = dtype == torch.bfloat16 and hardware.has_bfloat16(device)
        kind = narrow_layers.NativeLinear if native else narrow_layers.PackedLinear

    def replace(name: str) -> None:
        layer: Any = network.get_submodule(name)
        weight = layer.weight.data.T if type(layer) is Conv1D else layer.weight.data
        if narrow_layers.fits_float16(weight):
            network.set_submodule(name, kind(weight, layer.bias, dtype))

    names = [name for name, layer in network.named_modules() if type(layer) in (nn.Linear, Conv1D)]
    with ThreadPoolExecutor(min(4, torch.get_num_threads())) as threads:
        for done, _ in enumerate(threads.map(replace, names), 1):
            if done % 16 == 0 or done == len(names):
                # The matrices that were replaced would otherwise stay as holes in the heap.
                hardware.release_memory(torch.device("cpu"))


def parameter_count(name: str) -> int:
    total = 0
    for path in find_checkpoint(name).weights:
        with safe_open(path, "pt") as file:
            total += sum(math.prod(file.get_slice(key).get_shape()) for key in file.keys())  # noqa: SIM118
    return total
