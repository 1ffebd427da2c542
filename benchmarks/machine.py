"""The machine that a timing was made on."""

import os
import platform
import re
from pathlib import Path

_FEATURES = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "asimddp")


def processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    features = [one for one in _FEATURES if re.search(rf"\b{one}\b", text)]
    return ", ".join(
        [name[1] if name else platform.machine(), f"{os.cpu_count()} cores", *features]
    )
