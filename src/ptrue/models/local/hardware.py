"""Device, precision and batch size, chosen for the machine at hand."""

import ctypes
import mmap
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from ptrue.errors import InputError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "int8": torch.float32}
"""Of the activations, in each precision."""

# What a container may use, and uses, under version 2 and version 1 of Linux's control groups.
_CGROUP_FILES = (
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
)


@dataclass(frozen=True)
class Limits:
    step_tokens: int
    """New tokens in one forward pass."""
    cache_tokens: int

    def halved(self) -> "Limits":
        return Limits(max(1, self.step_tokens // 2), max(1, self.cache_tokens // 2))


_LOW_MEMORY_TOKENS = 768
_INT8_CACHE_BYTES = 400 * 10**6  # Its kernels are at full speed on smaller batches.


def choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {name!r} is not available here. Use cpu, cuda or mps, or leave it out."
        ) from error


def choose_precision(name: str | None, device: torch.device) -> str:
    if name is None:
        return "bfloat16" if prefers_bfloat16(device) else "float32"
    if name not in DTYPES:
        raise InputError(f"Unknown precision {name!r}. Choose from {', '.join(DTYPES)}.")
    return name


def prefers_bfloat16(device: torch.device) -> bool:
    """Whether the device has matrix units for bfloat16, which gain enough to be the default."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return _cpu_has(device, "amx_bf16")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 natively. Emulation is several times slower."""
    return prefers_bfloat16(device) or _cpu_has(device, "avx512_bf16")


def _cpu_has(device: torch.device, feature: str) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get(feature))


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    free: int = psutil.virtual_memory().available
    for limit_file, usage_file, field in _CGROUP_FILES:
        try:
            limit = int(Path("/sys/fs/cgroup", limit_file).read_text())
            usage = Path("/sys/fs/cgroup", usage_file).read_text().split()
            free = min(free, limit - int(usage[usage.index(field) + 1]))
        except (OSError, ValueError):
            continue  # No such limit.
    return free


def choose_limits(network: Any, low_memory: bool, int8: bool = False) -> Limits:
    """The batch that keeps the device busy, or what a third of its free memory can cache."""
    config = network.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    head_width = getattr(config, "head_dim", None) or config.hidden_size // heads
    key_width = head_width * (getattr(config, "num_key_value_heads", None) or heads)
    size = network.dtype.itemsize
    token_bytes = (2 if int8 else size) * 2 * key_width * config.num_hidden_layers
    token_bytes += size * 4 * config.hidden_size
    step = 480 if network.device.type == "cpu" else 4096  # FBGEMM works in blocks of 120 rows.
    cache = max(1, min(9 * step, free_memory(network.device) // 3 // token_bytes))
    if int8 and network.device.type == "cpu":
        step //= 2
        cache = min(cache, max(6 * step, _INT8_CACHE_BYTES // token_bytes))
    if low_memory:
        cache = min(cache, _LOW_MEMORY_TOKENS)
    return Limits(max(16, min(step, cache // 6)), cache)


def out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an exception class of its own for this.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        sign in str(error) for sign in ("out of memory", "can't allocate memory")
    )


def reuse_freed_memory() -> None:
    """Have glibc keep freed activations, where it would map and fault them in for every layer."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)
        ctypes.CDLL(None).mallopt(trim_threshold, 256 * 2**20)


def page_out(mapped: torch.Tensor) -> None:
    """Tell Linux that a file's tensor will not be read again soon. Its values stay as they are."""
    if platform.libc_ver()[0] == "glibc":
        start, advice = mapped.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE, 21  # MADV_PAGEOUT
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(mapped.nbytes), advice)


def release_memory(device: torch.device) -> None:
    """Hand freed memory back to the system."""
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()
    elif platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
