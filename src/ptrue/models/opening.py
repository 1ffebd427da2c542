"""Opening a model by name, without importing a back end that is not used."""

from ptrue.errors import PtrueError
from ptrue.models.protocol import Model

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def open_model(
    name: str,
    *,
    revision: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    low_memory: bool = False,
) -> Model:
    try:
        from ptrue.models.local.model import LocalModel
    except ImportError as error:
        raise PtrueError(
            f"Running a model here needs the `local` extra ({error}). "
            'Install it from the ptrue checkout: pip install ".[local]"'
        ) from error
    return LocalModel(
        name, revision=revision, device=device, precision=precision, low_memory=low_memory
    )
