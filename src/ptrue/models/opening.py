"""Opening a model or an embedder by name, without importing a back end that is not used."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ptrue.data.records import Fields
from ptrue.errors import InputError, needing
from ptrue.models.absent import Absent
from ptrue.models.protocol import ANY_MODEL, Identity, Model, Price
from ptrue.models.server import CONCURRENCY, TIMEOUT, Server

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def open_model(
    name: str,
    *,
    known: Identity | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    key_advice: str | None = None,
    price: Price | None = None,
    concurrency: int = CONCURRENCY,
    timeout: float = TIMEOUT,
    device: str | None = None,
    precision: str | None = None,
    low_memory: bool = False,
    ray: str | None = None,
    fields: Fields | None = None,
    foreign: Fields | None = None,
) -> Model:
    """`known` is what a profile recorded of the model. An empty `api_key` sends none.

    `ray` is the address of a cluster to run a local model on. A served one stays where it is.
    """
    if base_url is not None:
        from ptrue.models.remote.model import RemoteModel

        if not 0 < timeout < float("inf"):
            raise InputError(f"The timeout is {timeout}. Give a number of seconds above 0.")
        if not isinstance(concurrency, int) or concurrency < 1:
            raise InputError(f"The concurrency is {concurrency}. Give a whole number from 1.")
        key = (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip()
        server = Server(
            base_url, key or None, price=price, concurrency=concurrency, timeout=timeout
        )
        advice = key_advice or server.key_advice
        server = replace(server, key_advice=advice, fields=fields, foreign=foreign)
        return RemoteModel(name, server, known)
    if name == ANY_MODEL.name:
        return Absent()
    if ray is not None:
        from ptrue.models.cluster.connection import connect

        connection = connect(ray)
        from ptrue.models.cluster.model import ClusterModel

        own = open_model(name, known=known, device="cpu", precision=precision)
        opener = partial(open_model, own.name, known=own.identity, device=device)
        opener = partial(opener, precision=precision, low_memory=low_memory)
        return ClusterModel(connection, own, opener, use_gpus=device != "cpu")
    with needing("local", "Running a model here"):
        from ptrue.models.local.model import LocalModel
    revision = known.revision if known and known.name == name else None
    return LocalModel(
        name,
        revision=revision,
        device=device,
        precision=precision,
        low_memory=low_memory,
        fingerprint=known.fingerprint if known else None,
    )


def precision_for_new_profile(name: str, device: str | None) -> str | None:
    """int8 for the model on which it was measured to be as good, where it is quicker."""
    if name != DEFAULT_MODEL:
        return None
    with needing("local", "Running a model here"):
        from ptrue.models.local import hardware
        from ptrue.models.local.int8.kernels import measured
    chosen = hardware.choose_device(device)
    quicker = chosen.type == "cpu" and not hardware.prefers_bfloat16(chosen) and measured()
    return "int8" if quicker else None


def close_model(model: Model) -> None:
    """Free its weights or its workers now, for the next model, though it is still referred to."""
    model.cancel()
    if close := getattr(model, "close", None):
        close()


DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Vectors of unit length: [texts, width]. A text is cut off at the model's limit."""


def open_embedder(name: str = DEFAULT_EMBEDDER, *, device: str | None = None) -> Embedder:
    with needing("local", "Comparing meanings"):
        from ptrue.models.local.embedder import LocalEmbedder
    return LocalEmbedder(name, device=device)
