"""Errors whose message is written for the user: the cause, then the remedy."""


class PtrueError(Exception):
    """The work could not be done. The command line exits with status 1."""


class InputError(PtrueError, ValueError):
    """An argument, file or profile is unusable. The command line exits with status 2."""
