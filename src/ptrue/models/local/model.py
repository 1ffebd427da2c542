"""The local back end."""

import gc
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, GenerationConfig

from ptrue.errors import InputError, PtrueError
from ptrue.models.local import hardware
from ptrue.models.local.chat import prompt_of, tools_of, writing_of
from ptrue.models.local.checkpoint import find_checkpoint
from ptrue.models.local.encoding import Encoder
from ptrue.models.local.loading import architecture_of, without_bars
from ptrue.models.local.prefix_cache import PrefixCache
from ptrue.models.local.runners import Runner, choose_runner
from ptrue.models.local.sequences import Choosing, Following, Generating, Inspecting, Sequence
from ptrue.models.local.weights import load_network, load_tokenizer
from ptrue.models.protocol import (
    Choose,
    Generate,
    Inspect,
    Likelihood,
    Missing,
    ModelOutput,
    Reply,
    Request,
)

# No text averages this many characters a token, so a longer one is refused without encoding it.
_MOST_CHARACTERS_PER_TOKEN = 64


class LocalModel:
    """A transformers model. Its weights are loaded when a request first needs them."""

    operations = frozenset[type[Request]]((Generate, Likelihood, Choose, Inspect))
    remote = False

    def __init__(
        self,
        name: str,
        *,
        revision: str | None = None,
        device: str | None = None,
        precision: str | None = None,
        low_memory: bool = False,
        fingerprint: str | None = None,
    ) -> None:
        """`fingerprint` is what a profile or head recorded, whose prompts must not change."""
        self.device = hardware.choose_device(device)
        self.precision = hardware.choose_precision(precision, self.device)
        self._checkpoint = find_checkpoint(name, revision)
        self.identity = self._checkpoint.identity
        self.name = self.identity.name
        self._low_memory = low_memory
        self._runner: Runner | None = None
        self._refused: list[tuple[int, Reply]] = []
        name, revision = self._checkpoint.base.name, self._checkpoint.base.revision or "main"
        with self._loading():
            self._config: Any = AutoConfig.from_pretrained(
                name, revision=revision, trust_remote_code=False
            )
            _require_causal(self._config)
            if self.precision == "int8" and hasattr(self._config, "quantization_config"):
                raise ValueError("it is quantised already, and so cannot run in int8.")
            config = self._config.get_text_config()
            tokenizer = load_tokenizer(self._checkpoint)
            ends = [tokenizer.eos_token_id, getattr(config, "eos_token_id", None)]
            with suppress(OSError):  # The file is optional.
                ends.append(GenerationConfig.from_pretrained(name, revision=revision).eos_token_id)
            listed = [end if isinstance(end, list) else [end] for end in ends if end is not None]
            bare = fingerprint == self.identity.fingerprint
            self.encoder = Encoder(tokenizer, [end for tokens in listed for end in tokens], bare)
        if self.encoder.departs:  # Replies and profiles made with the bare template do not hold.
            own = hashlib.sha256(f"{self.identity.fingerprint} adapted".encode()).hexdigest()
            self.identity = replace(self.identity, fingerprint=own)
        self.own_tool_format = self.encoder.calls is not None
        self.self_scoring = self.encoder.self_scoring
        self.context: int = getattr(config, "max_position_embeddings", None) or 2**20

    @property
    def runner(self) -> Runner:
        if self._runner is None:
            with self._loading():
                network = load_network(
                    self._checkpoint, self._config, self.device, self.precision, self._low_memory
                )
            limits = hardware.choose_limits(network, self._low_memory, self.precision == "int8")
            with torch.inference_mode():
                self._runner = choose_runner(network, limits)
        return self._runner

    def check(self, request: Request) -> None:
        self._sequence(0, request)

    def cost(self, calls: Iterable[tuple[Request, ModelOutput]]) -> int:
        tree = PrefixCache(capacity=0)
        for request, reading in calls:
            tokens = [*self.encoder.prompt(prompt_of(request), tools_of(request)), *reading.tokens]
            tree.extend([], tokens, len(tokens))
        return tree.slots

    def has_room(self) -> bool:
        return self._runner is None or self._runner.has_room()

    def submit(self, ticket: int, request: Request) -> None:
        try:
            sequence = self._sequence(ticket, request)
        except InputError as error:
            self._refused.append((ticket, Missing(str(error))))
        else:
            self.runner.submit(sequence)

    def step(self) -> list[tuple[int, Reply]]:
        if self._refused:
            refused, self._refused = self._refused, []
            return refused
        runner = self.runner
        with torch.inference_mode():
            return [(done.ticket, done.reply) for done in runner.step() if done.reply]

    def cancel(self, ticket: int | None = None) -> None:
        self._refused = [entry for entry in self._refused if ticket not in (None, entry[0])]
        if self._runner is not None and ticket is None:
            self._runner.cancel()
        elif self._runner is not None and ticket is not None:
            self._runner.drop(ticket)

    def close(self) -> None:
        """Free the weights. They load again if another request needs them."""
        if self._runner is not None:
            self._runner = None
            gc.collect()
            hardware.release_memory(self.device)

    def _sequence(self, ticket: int, request: Request) -> Sequence:
        prompt, tools = prompt_of(request), tools_of(request)
        texts = [prompt] if isinstance(prompt, str) else [turn.text for turn in prompt]
        texts += [tool.text for tool in tools]
        characters = sum(map(len, texts)) + len(getattr(request, "text", ""))
        if characters > _MOST_CHARACTERS_PER_TOKEN * self.context:
            raise self._too_long(f"has {characters:,} characters")
        tokens = self.encoder.prompt(prompt, tools)
        ending = self.encoder.for_reply_to(prompt)
        sequence: Sequence
        to_write = 0
        match request:
            case Generate():
                writing = writing_of(request, room=self.context - len(tokens))
                sequence = Generating(ticket, tokens, ending, request.states, writing)
                to_write = writing.max_tokens
            case Likelihood():
                reply = self.encoder.continuation(prompt, request.text)
                sequence = Following(ticket, tokens, ending, request.states, reply)
            case Choose():
                choices = self.encoder.first_tokens(prompt, request.choices)
                sequence = Choosing(ticket, tokens, choices)
            case Inspect():
                sequence = Inspecting(ticket, tokens)
            case _:
                raise InputError(f"{self.name} has no operation {request.kind}. Use another model.")
        if not tokens:
            raise InputError("The prompt is empty. Give the model some text to go on from.")
        needed = len(sequence.tokens) + to_write
        if needed > self.context:
            raise self._too_long(f"needs {needed:,} tokens with its prompt and answer")
        return sequence

    def _too_long(self, size: str) -> InputError:
        return InputError(
            f"The question {size}, but {self.identity.name} reads at most {self.context:,} tokens. "
            "Shorten the question or its context, or use a model with a longer context."
        )

    @contextmanager
    def _loading(self) -> Iterator[None]:
        """Put transformers' errors in plain words."""
        try:
            with without_bars():
                yield
        except (OSError, ValueError, SafetensorError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"Cannot load {self.identity.name} as a causal language model: {cause} "
                "Check that its files are whole and that transformers supports it."
            ) from error
        except (RuntimeError, MemoryError) as error:
            if not hardware.out_of_memory(error):
                raise
            raise PtrueError(
                f"{self.identity.name} does not fit in the memory of {self.device}. "
                "Pass --low-memory or another --device, or use a smaller model."
            ) from error


def _require_causal(config: Any) -> None:
    # transformers would also load an encoder such as BERT this way, and it would babble.
    saved_as = (config.architectures or ["ForCausalLM"])[0]
    writes = saved_as.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration"))
    if not writes or config.is_encoder_decoder or not architecture_of(config):
        raise ValueError(f"it is a {config.model_type} model, which does not continue text.")
