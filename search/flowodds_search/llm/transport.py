"""Posts to an endpoint with the official client's HTTP library, settings and headers.

CPU time is what limits a wide search, and the client's typed layer would double that of a request.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import time
import weakref
from collections.abc import Mapping
from typing import Any

from flowodds.errors import MissingExtraError

_MAX_BODY_BYTES = 16_000_000
_TELEMETRY = "X-Stainless-"


class Transport:
    """Each request in flight has an HTTP client to itself, since a shared one scans every connection."""

    def __init__(self, base_url: str, api_key: str, timeout: float) -> None:
        try:
            import openai
        except ImportError as error:
            raise MissingExtraError("Calling an LLM", "search") from error
        # Which library it is depends on the client's version. Certificates are slow to load, so are shared.
        library = importlib.import_module(openai.DefaultHttpxClient.__bases__[0].__module__.partition(".")[0])
        new = functools.partial(
            openai.DefaultHttpxClient, timeout=timeout, verify=library.create_ssl_context()
        )
        with openai.OpenAI(base_url=base_url, api_key=api_key, http_client=new()) as client:
            self._url = client.base_url.join("chat/completions")
            given = {**client.auth_headers, **client.default_headers}.items()
        headers = library.Headers()
        for name, text in given:
            if isinstance(text, str) and not name.startswith(_TELEMETRY):
                headers[name] = text
        self._new_client, self._timeout = functools.partial(new, headers=headers), timeout
        self._idle: list[Any] = []
        self._opened = contextlib.ExitStack()
        weakref.finalize(self, self._opened.close)

    def post(self, document: dict[str, Any]) -> tuple[int, bytes, Mapping[str, str]]:
        """The response's status, body and headers. Raises the HTTP library's own errors."""
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._opened.enter_context(self._new_client())
        # The client's timeout restarts with every byte, so a gateway that trickles padding would never end.
        deadline = time.monotonic() + self._timeout
        body = bytearray()
        try:
            with client.stream("POST", self._url, json=document) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    if len(body) > _MAX_BODY_BYTES:
                        raise ValueError("the reply is over 16 MB")
        finally:
            self._idle.append(client)
        return response.status_code, bytes(body), response.headers
