"""Loading a language model and its tokenizer for training."""

import importlib.util
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, set_seed
from transformers.utils import logging

from ptrue.errors import InputError, PtrueError
from ptrue.models.local import hardware
from ptrue.models.local.adapter import record_base
from ptrue.models.local.checkpoint import Checkpoint, find_checkpoint
from ptrue.models.local.weights import load_tokenizer
from ptrue.models.protocol import Identity
from ptrue.research.training import processes

Tuning = Literal["lora", "full"]

_RANK = 16
_TRAINED_BYTES = 16  # A float32 weight, its gradient, and Adam's two moments.
_FOUR_BIT_BYTES = 0.55  # With the scales of its blocks.
_LOGIT_BYTES = 12  # A float32 logit, its log-probability and its gradient.


@dataclass(frozen=True)
class Plan:
    """What to train, and where. Making one reads no weights."""

    start: Checkpoint
    """If it is an adapter, training continues from it."""
    tuning: Tuning
    four_bit: bool
    device: torch.device
    precision: str
    """Of the arithmetic. Trained weights are always kept in float32."""

    @property
    def base(self) -> Identity:
        return self.start.base

    @property
    def recomputes(self) -> bool:
        """Whether activations are computed twice to save memory, which a CPU has no time for."""
        return self.device.type == "cuda"

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if self.tuning == "full" else hardware.DTYPES[self.precision]


def plan_training(
    model: str,
    tuning: Tuning = "lora",
    *,
    four_bit: bool = False,
    device: str | None = None,
    precision: str | None = None,
) -> Plan:
    """Call this first: it also joins the other processes of `accelerate launch`."""
    if tuning not in ("lora", "full"):
        raise InputError(f"Unknown way to train, {tuning!r}. Choose lora or full.")
    chosen = hardware.choose_device(device)
    if own := processes.join(on_cpu=chosen.type == "cpu"):
        chosen = hardware.choose_device(own)
    elif chosen.index:
        raise InputError(
            f"Training cannot be sent to {device}. Choose GPUs with CUDA_VISIBLE_DEVICES instead."
        )
    if four_bit:
        _check_four_bit(tuning, chosen)
    if (precision := hardware.choose_precision(precision, chosen)) == "int8":
        raise InputError("Weights cannot be trained in int8. Choose float32 or bfloat16.")
    return Plan(find_checkpoint(model), tuning, four_bit, chosen, precision)


def check_memory(
    plan: Plan, batch_size: int, tokens: int, logits: bool = True, copied: bool = False
) -> None:
    """Refuse a plan that cannot fit, for texts of up to `tokens`.

    `logits`: every token gets logits. `copied`: a frozen copy of the network is kept too.
    """
    config = AutoConfig.from_pretrained(plan.base.name, **_source(plan))
    with torch.device("meta"):
        outline = AutoModelForCausalLM.from_config(config)
    free = hardware.free_memory(plan.device)
    if plan.device.type == "cpu":
        free //= processes.count()

    def needed(plan: Plan, batch_size: int) -> float:
        return memory_needed(plan, outline, batch_size * tokens, logits, copied)

    if needed(plan, batch_size) <= free:
        return
    lora = replace(plan, tuning="lora")
    remedies = {
        "Use a smaller --batch-size.": plan,
        "Train an adapter with --mode lora, and a small --batch-size.": lora,
    }
    if plan.device.type == "cuda":
        remedies["Use --mode lora with --four-bit."] = replace(lora, four_bit=True)
    remedy = next(
        (text for text, other in remedies.items() if needed(other, 1) <= free),
        "Use a smaller model, or a GPU with --mode lora and --four-bit.",
    )
    raise PtrueError(
        f"Training {plan.base.name} this way needs about {needed(plan, batch_size) / 1e9:.1f} GB, "
        f"and {plan.device} has {free / 1e9:.1f} GB free. {remedy}"
    )


def memory_needed(
    plan: Plan, outline: Any, tokens: int, logits: bool, copied: bool = False
) -> float:
    """Bytes for the weights, the optimiser and one batch of `tokens` in all."""
    config, size = outline.config.get_text_config(), plan.dtype.itemsize
    total = sum(weight.numel() for weight in outline.parameters())
    inner = [
        weight
        for weight in outline.parameters()
        if weight.ndim == 2 and config.vocab_size not in weight.shape
    ]
    edges = sum(sum(weight.shape) for weight in inner)  # Every matrix's inputs and outputs.
    packed = sum(weight.numel() for weight in inner) if plan.four_bit else 0
    frozen = size * (total - packed) + _FOUR_BIT_BYTES * packed
    trained = _RANK * edges if plan.tuning == "lora" else total
    weights = _TRAINED_BYTES * trained + frozen * (copied + (plan.tuning == "lora"))
    layers = config.num_hidden_layers
    kept = edges / layers + layers * config.hidden_size if plan.recomputes else edges
    return float(weights + tokens * (size * kept + logits * _LOGIT_BYTES * config.vocab_size))


def load_network(plan: Plan, seed: int) -> tuple[Any, Any]:
    """The network, of which only the weights to train take gradients, and its tokenizer."""
    set_seed(seed)  # A new adapter starts at random.
    logging.disable_progress_bar()
    options: dict[str, Any] = {}
    if plan.four_bit:
        from transformers import BitsAndBytesConfig

        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=plan.dtype,
        )
    tokenizer = load_tokenizer(plan.start)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    network: Any = AutoModelForCausalLM.from_pretrained(
        plan.base.name,
        dtype=plan.dtype,
        device_map={"": plan.device},
        use_safetensors=True,
        **_source(plan),
        **options,
    )
    if adapter := plan.start.adapter:
        network = PeftModel.from_pretrained(network, str(adapter.weights.parent), is_trainable=True)
        if plan.tuning == "full":
            network = network.merge_and_unload().requires_grad_(True)
    elif plan.tuning == "lora":
        lora = LoraConfig(
            r=_RANK,
            lora_alpha=2 * _RANK,
            target_modules="all-linear",
            task_type="CAUSAL_LM",
            fan_in_fan_out=any(type(layer).__name__ == "Conv1D" for layer in network.modules()),
        )
        network = get_peft_model(network, lora)
    return network, tokenizer


def save_network(network: Any, tokenizer: Any, plan: Plan, folder: Path) -> None:
    """A standard PEFT adapter or model folder, which `-m` can load. For the first process only."""
    try:
        if plan.tuning == "lora":
            network.save_pretrained(folder, save_embedding_layers=False)
            (folder / "README.md").unlink(missing_ok=True)  # PEFT's blank model card.
            record_base(folder, plan.base)
        else:
            network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    except (OSError, SafetensorError) as error:
        raise PtrueError(
            f"Cannot write {folder}: {error}. Free some disk space, and run the same command."
        ) from error


def _source(plan: Plan) -> dict[str, Any]:
    return {"revision": plan.base.revision or "main", "trust_remote_code": False}


def _check_four_bit(tuning: Tuning, device: torch.device) -> None:
    if tuning == "full":
        raise InputError("4-bit weights cannot be trained themselves. Use --mode lora.")
    if device.type != "cuda":
        raise InputError(f"--four-bit needs a CUDA GPU, and this runs on {device}. Leave it out.")
    if importlib.util.find_spec("bitsandbytes") is None:
        raise PtrueError("--four-bit needs bitsandbytes. Install it: pip install bitsandbytes")
