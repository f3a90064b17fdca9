"""What a deployed module has in place of a session. These definitions are copied into it."""

from __future__ import annotations

import argparse
import functools
import json
import os
import sys
import tempfile
import types
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import openai

from flowodds.errors import FlowoddsError, InputError
from flowodds.graph import Node
from flowodds_search.errors import Outage, Unanswered
from flowodds_search.llm.endpoint import request_body
from flowodds_search.llm.replies import content_of, reply_text


class Run:
    """The LLM calls for one task. `settings` is the module's SETTINGS."""

    def __init__(
        self, settings: Mapping[str, Any], model: str | None, base_url: str | None, api_key: str | None
    ) -> None:
        self.model = model or os.environ.get("OPENAI_MODEL") or settings["model"]
        base_url = base_url or os.environ.get("OPENAI_BASE_URL")
        if not self.model:
            raise InputError("name the LLM with the model argument or $OPENAI_MODEL")
        if not base_url:
            raise InputError("name the endpoint with the base_url argument or $OPENAI_BASE_URL")
        self._secret = (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip()
        if not (self._secret.isascii() and self._secret.isprintable()):
            raise InputError("the API key holds a character that cannot be sent in a header")
        self._client = _client(base_url, self._secret, settings["timeout"], settings["retries"])
        self._settings = settings
        self.key = ""  # Seeds the random numbers of sandboxed code.
        self.sandbox: Any = None

    def ask(self, system: str, user: str, **options: Any) -> str:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        return self.converse(messages, **options)

    def converse(
        self,
        messages: list[dict[str, str]],
        *,
        model: str | None = None,
        temperature: float | None = None,
        json: bool = False,
    ) -> str:
        """The reply without its reasoning. Raises `Outage` if there is none."""
        body = request_body(
            model or self.model,
            messages,
            self._settings["reply_tokens"],
            token_field=self._settings["token_field"],
            temperature=temperature if self._settings["send_temperature"] else None,
            json=json and self._settings["json_mode"],
        )
        try:
            response = self._client.chat.completions.with_raw_response.create(**body)
        except openai.OpenAIError as error:
            raise Outage(self._without_key(f"{body['model']}: {error}")) from None
        return _answer_in(self._without_key(response.text), body["model"])

    def _without_key(self, text: str) -> str:
        # Placeholders such as "EMPTY" or "ollama" are no secret, and may be words of an answer.
        return text.replace(self._secret, "[key]") if len(self._secret) >= 8 else text


@functools.lru_cache(16)
def _client(base_url: str, api_key: str, timeout: float, retries: int) -> openai.OpenAI:
    return openai.OpenAI(base_url=base_url, api_key=api_key or "none", timeout=timeout, max_retries=retries)


def _answer_in(completion: str, model: str) -> str:
    try:
        choice = json.loads(completion.removeprefix("\ufeff"))["choices"][0]
        answer, ending = reply_text(choice), str(choice.get("finish_reason")).lower()
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Outage(f"{model}: the reply is not a chat completion: {completion[:300]!r}") from None
    if ending.startswith(("error", "abort", "content_filter", "safety", "prohibited")):
        raise Unanswered(f"{model}: the server broke off its reply ({ending!r:.40})")
    thoughts = [content_of(choice).strip(), *map(choice["message"].get, ("reasoning", "reasoning_content"))]
    if not answer.strip() and (ending != "stop" or any(thoughts)):
        raise Unanswered(f"{model}: the reply ended before any answer; reply_tokens may be too low")
    return answer


class Workflow(NamedTuple):
    """As much of a workflow as it takes to run one."""

    code: str | None = None
    nodes: tuple[Node, ...] = ()
    edges: tuple[tuple[str, str], ...] = ()
    model: str | None = None
    id: str = "winner"
    origin: str = "the winner"
    label: str = "the winner"


class MissingExtraError(FlowoddsError, ImportError):
    def __str__(self) -> str:
        return f"{self.args[0]} need what the top of this file lists"


@functools.cache
def own_definition(source: str, name: str) -> Any:
    """Take a name from your own file of operators or tools. That code is trusted, and runs here."""
    module = sys.modules[f"{__name__}_{name}"] = types.ModuleType(f"{__name__}_{name}")
    module.__file__ = __file__
    exec(compile(source, f"<your {name}>", "exec", dont_inherit=True), vars(module))
    return getattr(module, name)


def unpacked(archive: Path, manifest: Mapping[str, Any]) -> tempfile.TemporaryDirectory[str]:
    """A winner's folder, which lasts as long as the result is kept."""
    folder = tempfile.TemporaryDirectory(prefix="flowodds-")
    try:
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder.name)
    except (OSError, zipfile.BadZipFile) as error:
        folder.cleanup()
        raise InputError(f"{archive}: this module's data file is missing or damaged ({error})") from None
    Path(folder.name, "winner.json").write_text(json.dumps(manifest), "utf-8")
    return folder


def command_line(solve: Callable[..., str]) -> None:
    parser = argparse.ArgumentParser(description="Print the answer to one task.")
    parser.add_argument("task", nargs="?", help="by default, standard input")
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--allow-unisolated", action="store_true", help="run code even without bubblewrap")
    options = vars(parser.parse_args())
    try:
        print(solve(options.pop("task") or sys.stdin.read().strip(), **options))
    except FlowoddsError as error:
        sys.exit(f"Error: {error}")
