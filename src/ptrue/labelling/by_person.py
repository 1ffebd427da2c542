"""Serving the review page for a file, to one person or to a team."""

import os
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec

from ptrue.errors import InputError, PtrueError
from ptrue.labelling.file_desk import FileDesk


@dataclass(frozen=True)
class Page:
    host: str = "127.0.0.1"
    port: int = 0
    allow_hosts: Sequence[str] | None = None

    @contextmanager
    def opened(self) -> Iterator[Callable[[FileDesk], None]]:
        """Takes the port at once. Gives a function that serves until all is done, or a signal."""
        if not all(map(find_spec, ("fastapi", "uvicorn"))):
            raise PtrueError(
                "Labelling in the browser needs the `serve` extra. Install it from the ptrue "
                'checkout: pip install ".[serve]"'
            )
        from fastapi import FastAPI

        from ptrue.server.access import SameOrigin, check_keys, host_name, is_loopback
        from ptrue.server.review.page import page_router
        from ptrue.server.running import Runner, address, listen

        own_key = os.environ.get("PTRUE_REVIEW_KEY", "").strip()
        if not (own_key or is_loopback(self.host.lower())):
            raise InputError(
                "Off loopback, the team needs a key to share. Set PTRUE_REVIEW_KEY, "
                "or leave out --host."
            )
        check_keys((), key := own_key or secrets.token_urlsafe(24))
        named = [*(self.allow_hosts or ()), *({self.host} - {"0.0.0.0", "::"})]
        for name in named:
            host_name(name)

        def serve(desk: FileDesk) -> None:
            if not desk.waiting():
                return
            app = FastAPI(openapi_url=None)
            app.include_router(page_router(lambda: desk, key, lambda _: desk.status()))
            app.add_middleware(SameOrigin, hosts=named)
            opener = " (with PTRUE_REVIEW_KEY)" if own_key else f"#key={key}"
            link = f"{address(listener)}/review{opener}"
            status = desk.status()
            most = "at most " * (desk.purpose == "certify")
            invitation = (
                f"Rows to label: {most}{status['total'] - status['labelled']:,}. Open {link}\n"
                "Each verdict is saved at once. Stop with Ctrl-C, and run this again to go on."
            )
            server = Runner(app, lambda: print(invitation, file=sys.stderr, flush=True))
            desk.on_done = lambda: setattr(server, "should_exit", True)
            server.run([listener])

        with listen(self.host, self.port) as listener:
            yield serve
