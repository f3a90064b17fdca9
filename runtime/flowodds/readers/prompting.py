"""A prompt and an LLM as a workflow, spelled one way wherever they were found."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Mapping
from typing import Any

from flowodds.digest import digest
from flowodds.graph import Node
from flowodds.workflow import Workflow


def prompt_workflow(
    text: str, *, id: str | None = None, model: str | None = None, extra: Mapping[str, Any] | None = None
) -> Workflow:
    """One call of the LLM. The same text and LLM give the same `key`, from a prompt file or from a log."""
    return Workflow(id=id, graph=((Node("answer", clean_prompt(text)),), ()), model=model, extra=extra)


def clean_prompt(text: str) -> str:
    """Editors choose the line ends, and add one at the end of a file."""
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def match_key(workflow: Workflow, model: str | None = None) -> str:
    """Equal for workflows of the same content and LLM, whoever serves it: openai/gpt-4o is gpt-4o.

    `model` is the LLM of a workflow that names none.
    """
    record = {name: value for name, value in workflow.to_dict().items() if name != "model"}
    llm = (workflow.model or model or "").rpartition("/")[2].casefold()
    if workflow.code is None:
        record = json.loads(plain_spelling(json.dumps(record, ensure_ascii=False, default=str)))
    return digest(Workflow.from_dict(record).key, llm)


def plain_spelling(text: str) -> str:
    """A file that was saved again may spell the same accents and spaces another way."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")
