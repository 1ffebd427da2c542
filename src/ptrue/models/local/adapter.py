"""A LoRA adapter in PEFT's format: reading it, naming its base, and merging it into a network.

The sum is rounded as the weights are held: to float16 where a 16-bit checkpoint is packed, and to
bfloat16 in that precision.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from torch import nn
from transformers.pytorch_utils import Conv1D

from ptrue.errors import InputError
from ptrue.files import write_whole
from ptrue.formats import require_version
from ptrue.models.local.source import Source
from ptrue.models.protocol import Identity

CONFIG = "adapter_config.json"
_WEIGHTS = "adapter_model.safetensors"
_BASE = "base_model.json"
_VERSION = 1

_FACTOR = re.compile(r"base_model\.model\.(.+)\.lora_[AB]\.weight")
# With these, the adapter is not a sum of the base's weights and its own.
_VARIANTS = ("use_dora", "use_qalora", "alora_invocation_tokens", "layer_replication")
_CHANGES_BASE = ("pissa", "olora", "corda", "loftq", "lora_ga", "astra")
_MERGE_IT = "Merge it with PEFT's merge_and_unload(), and give the folder that you save."


class _Config(BaseModel, extra="allow"):
    peft_type: str
    base_model_name_or_path: str | None = None
    revision: str | None = None
    lora_alpha: float = Field(8, allow_inf_nan=False)
    alpha_pattern: dict[re.Pattern[str], float] | None = None
    use_rslora: bool = False
    init_lora_weights: bool | str = True


class _Base(BaseModel):
    version: int
    fingerprint: str = ""


@dataclass(frozen=True)
class Adapter:
    config: _Config
    weights: Path
    base_fingerprint: str | None
    """Known only of an adapter that ptrue trained."""

    def merge_into(self, network: Any, held_as: torch.dtype | None) -> None:
        """Add each update in float32. The sum is then `held_as`, or as the weight was."""
        factors = safetensors.torch.load_file(self.weights)
        layers = dict(network.named_modules())
        for name in {match[1] for key in factors if (match := _FACTOR.fullmatch(key))}:
            layer: Any = layers.get(name)
            down, up = (factors.get(f"base_model.model.{name}.lora_{f}.weight") for f in "AB")
            if down is None or up is None or type(layer) not in (nn.Linear, Conv1D):
                raise self._misfit(name)
            weight = layer.weight.data.T if type(layer) is Conv1D else layer.weight.data
            rank = len(down)
            if (up.shape, down.shape) != ((weight.shape[0], rank), (rank, weight.shape[1])):
                raise self._misfit(name)
            merged = weight.float().addmm(up.float(), down.float(), alpha=self._scale(name, rank))
            merged = merged.to(held_as or weight.dtype)
            if not merged.isfinite().all():
                raise InputError(f"{self.weights} holds numbers out of range. Train it again.")
            # A new parameter, since the old one may be tied to the token table.
            merged = merged.T.contiguous() if type(layer) is Conv1D else merged
            layer.weight = nn.Parameter(merged, requires_grad=False)

    def _scale(self, layer: str, rank: int) -> float:
        patterns = (self.config.alpha_pattern or {}).items()
        own = (alpha for key, alpha in patterns if re.match(rf"(.*\.)?({key.pattern})$", layer))
        divisor: float = rank**0.5 if self.config.use_rslora else rank
        return next(own, self.config.lora_alpha) / divisor

    def _misfit(self, layer: str) -> InputError:
        return InputError(
            f"The adapter {self.weights.parent} does not fit {self.config.base_model_name_or_path} "
            f"at {layer}. Name the model that it was trained on in its {CONFIG}, "
            "as base_model_name_or_path."
        )


def read_adapter(source: Source, config_file: Path) -> Adapter:
    weights, base_file = source.fetch(_WEIGHTS), source.fetch(_BASE)
    if weights is None:
        raise InputError(
            f"{source.name} has no {_WEIGHTS}. Save the adapter again with "
            "safe_serialization=True: ptrue loads no pickled weights."
        )
    try:
        config = _Config.model_validate_json(config_file.read_text("utf-8-sig"))
        base = _Base.model_validate_json(base_file.read_bytes()) if base_file else None
        with safe_open(weights, "pt") as file:
            names: list[str] = file.keys()
    except (ValidationError, UnicodeError, SafetensorError, OSError) as error:
        raise InputError(
            f"The adapter {source.name} is damaged: {' '.join(str(error).split())[:200]}. "
            "Copy or download it again."
        ) from error
    require_version(base.version if base else 0, _VERSION, source.name)
    start = str(config.init_lora_weights).lower()
    unusual = [config.peft_type] * (config.peft_type != "LORA")
    unusual += [option for option in _VARIANTS if getattr(config, option, None)]
    unusual += [start] * start.startswith(_CHANGES_BASE)
    unusual += [name for name in names if not _FACTOR.fullmatch(name)]
    if unusual or not names:
        has = unusual[0] if unusual else "no weights"
        raise InputError(f"{source.name} is not a plain LoRA adapter: it has {has}. {_MERGE_IT}")
    return Adapter(config, weights, base.fingerprint if base else None)


def record_base(folder: Path, base: Identity) -> None:
    """Tie an adapter that PEFT has saved to the very weights that it was trained on."""
    config = json.loads((folder / CONFIG).read_bytes())
    config |= {"base_model_name_or_path": base.name, "revision": base.revision}
    if isinstance(config.get("target_modules"), list):  # PEFT writes a set, in any order.
        config["target_modules"].sort()
    files = {CONFIG: config, _BASE: {"version": _VERSION, "fingerprint": base.fingerprint}}
    for name, content in files.items():
        write_whole(folder / name, json.dumps(content, indent=2, sort_keys=True) + "\n")
