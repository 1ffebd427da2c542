"""Loading from transformers without its noise."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)
from transformers.utils import logging

from ptrue.models.protocol import Identity


@contextmanager
def without_bars() -> Iterator[None]:
    """Keep transformers' progress bars out of ours."""
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if had_bars:
            logging.enable_progress_bar()


def architecture_of(config: Any) -> Any:
    """The class that continues text, or None. Some, such as Mistral 3's, also read images."""
    if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING:
        return MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    if type(config.get_text_config()) in MODEL_FOR_CAUSAL_LM_MAPPING:
        return MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(type(config), None)
    return None


def loader_of(config: Any) -> Any:
    causal = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING
    return AutoModelForCausalLM if causal else AutoModelForImageTextToText


def load_encoder(identity: Identity, kind: Any, device: torch.device) -> tuple[Any, Any]:
    """The tokenizer, and the network in float32 as one of transformers' `Auto` classes has it."""
    options: dict[str, Any] = {"revision": identity.revision, "trust_remote_code": False}
    with without_bars():
        tokenizer = AutoTokenizer.from_pretrained(identity.name, **options)
        network = kind.from_pretrained(
            identity.name, dtype=torch.float32, use_safetensors=True, **options
        )
    network.config.use_cache = False
    return tokenizer, network.eval().to(device)
