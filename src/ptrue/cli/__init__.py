"""The command line. It imports the library only once a command runs, so `--help` is instant."""

import io
import sys

from ptrue.cli.commands import app
from ptrue.errors import InputError, PtrueError


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # An answer may not fit the terminal's encoding.
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="ptrue")
    except PtrueError as error:
        from ptrue.cli.output import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
