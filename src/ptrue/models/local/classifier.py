"""A transformers model that classifies pairs of texts, or the tokens of the second."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
)

from ptrue.errors import InputError
from ptrue.models.local import deberta
from ptrue.models.local.checkpoint import find_checkpoint
from ptrue.models.local.hardware import choose_device, reuse_freed_memory
from ptrue.models.local.int8.layers import round_layers
from ptrue.models.local.loading import load_encoder
from ptrue.models.local.sequences import normalised
from ptrue.models.local.weights import pack_exactly
from ptrue.models.protocol import Classify, Description, Identity, Missing, ModelOutput, Reply, Tag

_STEP_TOKENS = 1024  # In one forward pass, padding included.
# No text averages this many characters a token, so a longer one is refused without encoding it.
_MOST_CHARACTERS_PER_TOKEN = 64


def describe(name: str) -> Description:
    identity = find_checkpoint(name).identity
    options: dict[str, Any] = {"revision": identity.revision, "trust_remote_code": False}
    try:
        config = AutoConfig.from_pretrained(identity.name, **options)
        longest = AutoTokenizer.from_pretrained(identity.name, **options).model_max_length
        saved_as = (config.architectures or [config.model_type])[0]
        if not saved_as.endswith(("ForSequenceClassification", "ForTokenClassification")):
            raise ValueError(f"it is a {saved_as}.")
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{name} cannot be an observer: {cause} Name a model that classifies pairs of texts "
            "or tags tokens, and that needs no code of its own."
        ) from error
    return Description(
        identity.name,
        identity.revision or identity.fingerprint,
        tags=saved_as.endswith("ForTokenClassification"),
        labels=tuple(label for _, label in sorted(config.id2label.items())),
        context=min(getattr(config, "max_position_embeddings", longest), longest),
    )


class LocalClassifier:
    def __init__(self, identity: Identity, tags: bool, device: str | None, precision: str) -> None:
        kind = AutoModelForTokenClassification if tags else AutoModelForSequenceClassification
        self._tokenizer, self._network = load_encoder(identity, kind, choose_device(device))
        if int8 := precision == "int8":
            round_layers(self._network.base_model, identity.fingerprint, self._network.device)
        pack_exactly(self._network)
        config = self._network.config
        longest = self._tokenizer.model_max_length
        self._context: int = min(getattr(config, "max_position_embeddings", longest), longest)
        self._columns = {label: column for column, label in config.id2label.items()}
        fast = not tags and deberta.suits(config)
        self._unpadded = deberta.Unpadded(self._network.base_model) if fast else None
        # Padding changes the last digit of a sum, which rounding to 8 bits can blow up.
        self._step_tokens = 1 if int8 and not fast else _STEP_TOKENS
        if self._network.device.type == "cpu":
            reuse_freed_memory()

    def read(self, requests: Sequence[Classify | Tag]) -> list[Reply]:
        """A pair that is too long is missing: cut short, two answers might seem the same."""
        too_long = Missing(f"two texts pass the classifier's limit of {self._context:,} tokens")
        replies: list[Reply] = [too_long] * len(requests)
        encoded = {i: tokens for i, one in enumerate(requests) if (tokens := self._encode(one))}
        waiting = sorted(encoded, key=lambda i: -len(encoded[i].input_ids))
        while waiting:
            size = max(1, self._step_tokens // len(encoded[waiting[0]].input_ids))
            batch, waiting = waiting[:size], waiting[size:]
            with torch.inference_mode():
                found = self._forward([encoded[i] for i in batch])
                for i, (logits, states) in zip(batch, found, strict=True):
                    replies[i] = self._output(requests[i], encoded[i], logits, states)
        return replies

    def _encode(self, request: Classify | Tag) -> Any:
        if len(request.prompt) + len(request.text) > _MOST_CHARACTERS_PER_TOKEN * self._context:
            return None
        pair = request.prompt, request.text
        tokens = self._tokenizer(*pair, split_special_tokens=True, verbose=False)
        return tokens if len(tokens.input_ids) <= self._context else None

    def _forward(self, batch: list[Any]) -> Iterable[tuple[Tensor, Tensor]]:
        """Each pair's logits, and its tokens' states."""
        if self._unpadded:
            sequences = [tokens.input_ids for tokens in batch]
            layers, sizes = list(self._unpadded.layers(sequences)), list(map(len, sequences))
            firsts = torch.stack([own[:1] for own in layers[-1].split(sizes)])
            logits = self._network.classifier(self._network.pooler(firsts))
            return zip(logits, _probed(layers).split(sizes), strict=True)
        inputs = self._tokenizer.pad(
            batch, return_tensors="pt", padding_side="right", verbose=False
        )
        output = self._network(**inputs.to(self._network.device), output_hidden_states=True)
        layers = output.get("hidden_states") or output.decoder_hidden_states
        return zip(output.logits, _probed(layers[1:]), strict=True)

    def _output(
        self, request: Classify | Tag, tokens: Any, logits: Tensor, states: Tensor
    ) -> ModelOutput:
        columns, usage = self._columns, (len(tokens.input_ids), 0)
        alone = logits.shape[-1] == 1
        logprobs = torch.nn.functional.logsigmoid(logits) if alone else logits.log_softmax(-1)
        own = [place for place, side in enumerate(tokens.sequence_ids()) if side == 1]
        offsets = tuple(tuple(tokens.token_to_chars(place)) for place in own)
        if isinstance(request, Tag):
            chosen = logprobs[own, columns[request.label]]
            return ModelOutput(logprobs=tuple(chosen.tolist()), offsets=offsets, usage=usage)
        chosen = logprobs[[columns[label] for label in request.labels]]
        output = ModelOutput(logprobs=tuple(chosen.tolist()), usage=usage)
        if not request.states:
            return output
        kept = normalised(states[[0, *own]])
        return replace(output, prompt_states=kept[:1], reply_states=kept[1:], offsets=offsets)


def _probed(layers: Sequence[Tensor]) -> Tensor:
    """Five sixths and all of the way up."""
    return torch.stack([layers[len(layers) * k // 6 - 1] for k in (5, 6)], dim=-2)
