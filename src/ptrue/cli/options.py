"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ptrue.errors import InputError

Profile = Annotated[
    Path | None, Option("--profile", "-p", help="A profile made by `ptrue calibrate`.")
]
Model = Annotated[str | None, Option("--model", "-m", help="A Hugging Face id or a local folder.")]
Json = Annotated[bool, Option("--json", help="Print machine-readable results.")]
Signals = Annotated[
    str | None, Option(metavar="NAME,...", help="Use only these signals, such as p_true.")
]
Threshold = Annotated[
    float | None, Option(help="Accept from this confidence up. Set by hand, it is uncertified.")
]
Explain = Annotated[bool, Option("--explain", help="Also give the signals, with P(True).")]
Limit = Annotated[int | None, Option(min=1, help="Read only the first N rows.")]
Seed = Annotated[int, Option(min=0, help="Decides samples, splits and resampling.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="Say which column has a role. May be repeated."),
]
System = Annotated[
    str | None, Option(help="A system prompt, in place of the default one for short answers.")
]
PromptFile = Annotated[
    Path | None, Option(help="The system prompt as text, or as .json with example turns.")
]
MaxTokens = Annotated[
    int | None, Option(min=1, help="The longest answer: 32, or 256 under your own prompt.")
]
Device = Annotated[str | None, Option(help="cpu, cuda or mps. By default, the fastest present.")]
Precision = Annotated[
    str | None, Option(help="float32 or bfloat16. By default the profile's, or else the fastest.")
]
LowMemory = Annotated[
    bool, Option("--low-memory", help="Use little memory, as happens anyway when it is short.")
]


def roles(columns: list[str] | None) -> dict[str, str]:
    for column in columns or ():
        if "=" not in column:
            raise InputError(f"--column {column} is incomplete. Write it like question=Prompt.")
    return dict(column.split("=", 1) for column in columns or ())
