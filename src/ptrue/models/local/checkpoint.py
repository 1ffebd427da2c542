"""Finding a model's files, and fingerprinting them."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
)

from ptrue.errors import InputError, PtrueError
from ptrue.files import expanded
from ptrue.models.protocol import Identity

# With the weights, the files that decide what a model says.
_SETTINGS = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)


@dataclass(frozen=True)
class Checkpoint:
    identity: Identity
    weights: tuple[Path, ...]


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """Locate a local folder or a Hugging Face model, downloading the latter if need be."""
    folder = expanded(name)
    local = folder.is_dir()

    def fetch(file: str) -> Path | None:
        if local:
            return folder / file if (folder / file).is_file() else None
        try:
            return Path(hf_hub_download(name, file, revision=revision))
        except EntryNotFoundError as error:
            if file == "config.json" and isinstance(error, LocalEntryNotFoundError):
                raise _unknown(name) from error
            return None
        except (HfHubHTTPError, HFValidationError) as error:
            raise _unknown(name) from error
        except Exception as error:  # The HTTP client's errors share no narrower base.
            raise PtrueError(
                f"Cannot download {file} of {name}: {error}. "
                "Check the connection and the free disk space, then try again."
            ) from error

    config = fetch("config.json")
    if config is None:
        raise InputError(f"{name} has no config.json. Give a model in transformers' format.")
    # Pinning the commit keeps every later file, and every later load, on the same version.
    revision = None if local else config.parent.name
    weights = [fetch("model.safetensors")]
    if weights == [None] and (index := fetch("model.safetensors.index.json")):
        weights = [fetch(shard) for shard in _shards(index)]
    found = [path for path in weights if path]
    if len(found) < len(weights):
        raise InputError(
            f"The safetensors weights of {name} are missing or could not be downloaded. "
            "Check the connection, or convert the model: ptrue loads no pickled weights."
        )
    files = found + [path for file in _SETTINGS if (path := fetch(file))]
    fingerprint = hashlib.sha256("".join(map(_sha256, files)).encode()).hexdigest()
    return Checkpoint(
        Identity(str(folder.resolve()) if local else name, fingerprint, revision),
        tuple(found),
    )


def _unknown(name: str) -> InputError:
    return InputError(
        f"Unknown model {name!r}: it is not a folder, and Hugging Face did not provide it. "
        "Check the spelling (org/name) and the connection; a gated model needs `hf auth login`."
    )


def _shards(index: Path) -> list[str]:
    try:
        return sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, KeyError) as error:
        raise InputError(f"{index} is damaged. Download the model again.") from error


def _sha256(path: Path) -> str:
    blob = path.resolve()
    if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name):
        return blob.name  # The hub's cache names a large file by its SHA-256.
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
