"""A request in progress: its tokens so far, and what it does with each prediction."""

import hashlib
import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ptrue.models.local.chat import Writing
from ptrue.models.local.encoding import Encoder
from ptrue.models.protocol import Missing, ModelOutput, Reply, States


class Sequence(ABC):
    """A runner computes `tokens`, and calls `read` for position `cursor` until `reply` is set."""

    def __init__(self, ticket: int, prompt: list[int]) -> None:
        self.ticket = ticket
        self.tokens = list(prompt)
        self.cursor = len(prompt) - 1
        self.reply: Reply | None = None

    def read(self, logprobs: Tensor, entropy: float, states: Tensor) -> None:
        """Take the prediction [vocabulary] and the states [layers, width] at `cursor`."""
        if math.isnan(entropy):
            self.reply = Missing("the model's output is not a number; try precision float32")
        else:
            self.reply = self._read(logprobs, entropy, states)
        self.cursor += 1

    @abstractmethod
    def _read(self, logprobs: Tensor, entropy: float, states: Tensor) -> Reply | None: ...


class Choosing(Sequence):
    def __init__(self, ticket: int, prompt: list[int], choices: list[int]) -> None:
        super().__init__(ticket, prompt)
        self._choices = choices

    def _read(self, logprobs: Tensor, entropy: float, states: Tensor) -> ModelOutput:
        return ModelOutput(logprobs=tuple(logprobs[self._choices].tolist()))


class Inspecting(Sequence):
    def _read(self, logprobs: Tensor, entropy: float, states: Tensor) -> ModelOutput:
        return ModelOutput(prompt_states=normalised(states))


class _Replying(Sequence):
    """Generated and given replies are recorded alike, so one answer has one set of numbers."""

    def __init__(self, ticket: int, prompt: list[int], encoder: Encoder, states: bool) -> None:
        super().__init__(ticket, prompt)
        self._start = len(prompt)
        self._encoder = encoder
        self._wants_states = states
        self._prompt_states: States | None = None
        self._logprobs: list[float] = []
        self._entropies: list[float] = []
        self._greedy = True

    def _record(self, token: int | None, logprobs: Tensor, entropy: float, states: Tensor) -> None:
        """Note the next token. None is the end of the reply, by whichever token."""
        if self._wants_states and self.cursor == self._start - 1:
            self._prompt_states = normalised(states)
        spellings = logprobs[self._encoder.enders if token is None else [token]]
        self._logprobs.append(float(spellings.logsumexp(0)))
        self._entropies.append(entropy)
        self._greedy &= bool(spellings.max() == logprobs.max())

    def _reading(self, text: str, finished: bool, states: Tensor) -> ModelOutput:
        return ModelOutput(
            text=text,
            tokens=tuple(self.tokens[self._start :]),
            logprobs=tuple(self._logprobs),
            entropies=tuple(self._entropies),
            finished=finished,
            greedy=self._greedy,
            prompt_states=self._prompt_states,
            reply_states=normalised(states) if self._wants_states else None,
        )


class Following(_Replying):
    def __init__(
        self, ticket: int, prompt: list[int], encoder: Encoder, states: bool, reply: list[int]
    ) -> None:
        super().__init__(ticket, prompt, encoder, states)
        self.tokens += reply

    def _read(self, logprobs: Tensor, entropy: float, states: Tensor) -> ModelOutput | None:
        token = self.tokens[self.cursor + 1] if self.cursor + 1 < len(self.tokens) else None
        self._record(token, logprobs, entropy, states)
        if token is not None:
            return None
        return self._reading(self._encoder.decode(self.tokens[self._start :]), True, states)


class Generating(_Replying):
    def __init__(
        self, ticket: int, prompt: list[int], encoder: Encoder, states: bool, writing: Writing
    ) -> None:
        super().__init__(ticket, prompt, encoder, states)
        self._writing = writing
        schema = writing.schema
        self._grammar = encoder.grammar(schema, or_call=bool(writing.tools)) if schema else None

    def _read(self, logprobs: Tensor, entropy: float, states: Tensor) -> Reply | None:
        token = self._pick(self._grammar.narrowed(logprobs) if self._grammar else logprobs)
        if self._grammar and self._grammar.fault:
            return Missing(f"the reply could not be held to its schema: {self._grammar.fault}")
        reply = self.tokens[self._start :]
        stopped = self._writing.stopped(self._encoder.decode(reply)) if self._writing.stop else None
        if stopped is not None:
            return self._reading(stopped, True, states)
        if token in self._encoder.enders:
            self._record(None, logprobs, entropy, states)
            reading = self._reading(self._encoder.decode([*reply, token]), True, states)
            tools = self._writing.tools
            return self._encoder.with_tool_calls(reading, tools) if tools else reading
        if len(reply) == self._writing.max_tokens:
            return self._reading(self._encoder.decode(reply), False, states)
        self._record(token, logprobs, entropy, states)
        self.tokens.append(token)
        if self._grammar:
            self._grammar.advance(token)
        return None

    def _pick(self, logprobs: Tensor) -> int:
        if self._writing.temperature == 0:
            return int(logprobs.argmax())
        # Gumbel-max, with noise that depends on the seed and the text alone. Unlike a walk along
        # the cumulative sum, it is not thrown by the rounding differences between batches.
        digest = hashlib.sha256(repr((self._writing.seed, self.tokens)).encode()).digest()
        generator = torch.Generator(logprobs.device).manual_seed(int.from_bytes(digest[:7]))
        uniform = torch.rand(logprobs.shape, generator=generator, device=logprobs.device)
        return int((logprobs / self._writing.temperature - (-uniform.log()).log()).argmax())


def distributions(logits: Tensor) -> tuple[Tensor, list[float]]:
    """Log-probabilities [rows, vocabulary] and each row's entropy."""
    logprobs = logits.float().log_softmax(-1)
    # The clamp keeps an impossible token from adding 0 * -inf.
    return logprobs, (-(logprobs.exp() * logprobs.clamp(min=-1e4)).sum(-1)).tolist()


def probe_layers(hidden_states: tuple[Tensor, ...]) -> Tensor:
    """Of one row's states at every depth, those that probes read: [tokens, layers, width].

    They lie a half, two thirds, five sixths and all of the way up. The last one is the input
    of the output layer.
    """
    depth = len(hidden_states) - 1
    layers = [hidden_states[round(depth * sixths / 6)][0] for sixths in (3, 4, 5, 6)]
    # A few architectures project their last state to another width.
    width = layers[-1].shape[-1]
    return torch.stack([layer[:, :width] for layer in layers], dim=1)


def normalised(states: Tensor) -> States:
    scaled = torch.nn.functional.rms_norm(states.float(), states.shape[-1:])
    return scaled.half().cpu().numpy()
