"""The machine's limit for matrix multiplication, and what a token asks of it."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from ptrue.models.local.int8.kernels import measured
from ptrue.models.local.int8.rounding import round_weights
from ptrue.models.local.narrow_layers import PackedLinear, can_pack


@torch.inference_mode()
def matmul_limit(device: str, precision: str) -> float:
    """FLOP/s: the best that any kernel reaches, over several shapes and repeats."""
    best = 0.0
    for rows, width in ((240, 1024), (480, 2048), (2048, 2048)):
        inputs, weight = (torch.randn(n, width, device=device) for n in (rows, width))
        kernels: list[Callable[[torch.Tensor], Any]] = [partial(torch.matmul, other=weight)]
        if can_pack(torch.device(device)):
            kernels.append(PackedLinear(weight, None, torch.float32))
        if precision == "int8" and device == "cpu":
            kernels += [cost.kernel(round_weights([weight])) for cost in measured()]
        for kernel in kernels * 2:
            start, calls = time.perf_counter(), 0
            while (seconds := time.perf_counter() - start) < 0.2:
                float(kernel(inputs)[0, 0])  # Reading a value waits for the device.
                calls += 1
            best = max(best, 2 * rows * width * width * calls / seconds)
    return best


def flops_per_token(model: str) -> int:
    """In the layers' matrices alone. Attention and the output layer earn no credit."""
    with torch.device("meta"):
        network: Any = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(model))
    layers = [m for m in network.base_model.modules() if isinstance(m, torch.nn.Linear)]
    return 2 * sum(layer.weight.numel() for layer in layers)


if __name__ == "__main__":
    import sys

    print(matmul_limit(*sys.argv[2:]), flops_per_token(sys.argv[1]))
