"""Sends each LLM's requests to its own endpoint, so that hosted and local models can race each other."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Sequence
from urllib.parse import urlsplit

from flowodds.errors import InputError
from flowodds_search.cli.options import Options
from flowodds_search.errors import SearchStopped
from flowodds_search.llm.endpoint import Endpoint, Reply, Request

_CONNECT_SECONDS = 10.0
_FOR_ONE_MODEL = re.compile(r"(?!https?://)([^=]+)=(.+)")


class Routes:
    """A `Chat`. `--base-url` and `--api-key-env` are each given for all models, or as MODEL=VALUE.

    A model with an endpoint of its own is sent no key but its own.
    """

    def __init__(self, models: Sequence[str], options: Options) -> None:
        urls = _by_model(options["base_urls"], models, "--base-url")
        variables = _by_model(options["api_key_envs"], models, "--api-key-env")
        common = urls.get(None) or os.environ.get("OPENAI_BASE_URL")
        self._endpoints: dict[str, Endpoint] = {}
        self._unchecked: set[str] = set()
        self._lock = threading.Lock()
        for model in models:
            url, variable = urls.get(model, common), variables.get(model)
            if url is None and options["dry_run"]:
                continue
            if not url:
                raise InputError(f"{model} needs an endpoint: give --base-url, or set OPENAI_BASE_URL")
            if variable is None and url == common:
                variable = variables.get(None, "OPENAI_API_KEY")
            # The name is not repeated, in case the key itself was given by mistake.
            if variable not in (None, "OPENAI_API_KEY") and variable not in os.environ:
                raise InputError("an environment variable that --api-key-env names is not set")
            self._endpoints[model] = Endpoint(
                url,
                api_key=os.environ.get(variable or "", ""),
                timeout=options["timeout"],
                token_field=options["token_field"],
                json_mode=not options["no_json_mode"],
                send_temperature=options.get("temperature") is not None,
            )
            self._unchecked.add(url)

    def complete(self, request: Request) -> Reply:
        return self._endpoints[request.model].complete(request)

    def require_reachable(self) -> None:
        """Ask each endpoint once for its list of models, which is free. Any reply will do, even a refusal."""
        import openai

        with self._lock:
            for url in sorted(self._unchecked):
                client = openai.OpenAI(base_url=url, api_key="none", timeout=_CONNECT_SECONDS, max_retries=0)
                try:
                    with client:
                        client.models.with_raw_response.list()
                except openai.APIError as error:
                    if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout"):
                        host = urlsplit(url).netloc.rpartition("@")[2]
                        raise SearchStopped(
                            f"cannot connect to the endpoint at {host} ({error.__cause__}); check --base-url"
                        ) from None
                self._unchecked.remove(url)


def _by_model(values: Sequence[str], models: Sequence[str], option: str) -> dict[str | None, str]:
    """The value for all models is under None."""
    found: dict[str | None, str] = {}
    for value in values:
        match = _FOR_ONE_MODEL.fullmatch(value)
        if match and match[1] not in models:
            raise InputError(f"{option} MODEL=... must name one of the LLMs: {', '.join(models)}")
        found[match[1] if match else None] = match[2] if match else value
    return found
