"""What an LLM is shown of a task: its text, and those of its other fields that belong to the question.

Fields are shown by name, so an unknown one, which may hold a reference, stays hidden. Deployed winners
embed this file, so it uses only the standard library.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import json
import keyword
import re
from collections.abc import Mapping
from typing import Any

# Names are compared without case, spaces, hyphens or underscores.
_BEFORE_TEXT = re.compile(
    r"(?:reading|source|input|retrieved)?(?:passage|context|paragraph|article|document|doc)s?(?:text)?\d*"
    r"|story|background|scenario|body|ctx|abstract|excerpt|dialog(?:ue)?|conversation|transcript|premise"
    r"|table|(?:db|database|sql)?schema|sqlcontext|pretext|posttext"
    r"|kontext|absatz|textpassage|contexte|contexto|contesto|pasaje|passagem|brano|контекст|отрывок"
    r"|文章|段落|上下文|材料|背景|文脈|本文|지문|문맥"
)
_AFTER_TEXT = re.compile(
    r"question|query|instructions?|input|hypothesis|claim|sentence[12ab]?|constraints|(?:in|out)putformat"
    r"|startercode|(?:function)?signature|frage|pregunta|pergunta|domanda|вопрос|问题|質問|질문"
)
_OPTIONS = re.compile(
    r"(?:answer|mc|multiple)?(?:option|choice)s(?:list)?|(?:option|choice)list|endings|alternatives"
    r"|(?:answer)?candidates|possibleanswers|multiplechoicetargets"
    r"|(?:antwort)?optionen|antwortmöglichkeiten|auswahl|choix|opciones|opções|opzioni|alternativas|opties"
    r"|варианты|选项|選項|選択肢|선택지|보기"
)
_ONE_OPTION = re.compile(
    r"(?:option|choice|ending|sol|opción|opção|选项|選択肢)([a-z]|\d\d?)|(?:op|answer)([a-j])"
)
_ENTRY_POINT = re.compile(r"entrypoint|(?:function|func|fn|method)name")
_PUBLIC_TESTS = re.compile(r"(?:public|visible|example|sample)tests?")
TESTS_NAME = re.compile(r"(?:hidden|private|unit)?test(?:s|list|code|cases)?")
_TEST_SETUP = re.compile(r"testimports|testsetupcode")
# Neither a method, nor the class of an object that is made only to call one.
_CALLED = re.compile(r"(?<![\w.])([^\W\d]\w*) ?\((?!\)\.)")
_TEXT_PART = re.compile(
    r"titles?|sentences|value|(?:paragraph|passage|page|option)?(?:text|content|context)s?"
)
_REVEALING = re.compile(r"answer|solution|label|correct|gold|target|support|rationale|explanation|selected")
_LABELLED = re.compile(r"\s*[(\[]?([A-Za-z]|\d\d?)\s?(?:[)\]\uff09\uff0e、]|[.:](?=\s))\s*(.+)", re.DOTALL)


def statement(text: str, data: Any) -> str:
    """The text with its passage, options and function name. Nothing that it already holds is repeated."""
    before, after = _sections(_BEFORE_TEXT, text, data), _sections(_AFTER_TEXT, text, data)
    listed = list(options(data).values())
    if not all(_is_listed(option_letter(place), option, text) for place, option in enumerate(listed)):
        after.append("\n".join(f"{option_letter(place)}. {option}" for place, option in enumerate(listed)))
    name = entry_point(data)
    seen = "\n".join([text, *after, source_of(public_tests(data))])
    if name and not re.search(rf"\b{re.escape(name)}[(`]", seen):
        after.append(f"Name the function `{name}`.")
    return "\n\n".join([*before, text, *after])


def with_tests(text: str, data: Any) -> str:
    """Add the tests that a workflow may see. `with_tests(statement(text, data), data)` is what is sent."""
    tests = public_tests(data)
    return f"{text}\n\nIt must pass these tests:\n{source_of(tests)}" if tests else text


def options(data: Any) -> dict[str, str]:
    """A task's options in order, by the labels that its file gives them, or else by letter."""
    pairs = next(filter(None, map(_option_pairs, matching(_OPTIONS, data).values())), None)
    pairs = [(label, _flat(text)) for label, text in pairs or _option_columns(data)]
    while pairs and not pairs[-1][1]:
        pairs.pop()
    inline = [match for _, text in pairs if (match := _LABELLED.fullmatch(text))]
    if len(inline) == len(pairs) and _is_sequence([match[1] for match in inline]):
        pairs = [(match[1], match[2]) for match in inline]
    return {str(label).upper(): text for label, text in pairs} if len(pairs) > 1 else {}


def option_letter(place: int) -> str:
    """A to Z, then AA, as in a spreadsheet."""
    return (option_letter(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)


def entry_point(data: Any) -> str | None:
    """The function's name: from a field, or else from the tests, which is all that MBPP has."""
    names = matching(_ENTRY_POINT, data).values()
    return next((name.strip() for name in names if isinstance(name, str)), None) or _tested_name(data)


def public_tests(data: Any) -> Any:
    return next(iter(matching(_PUBLIC_TESTS, data).values()), None)


def source_of(tests: Any) -> str:
    tests = listed_in(tests)
    return "\n".join(map(str, tests)) if isinstance(tests, list | tuple) else str(tests or "")


def is_shown(name: str) -> bool:
    kinds = (_BEFORE_TEXT, _AFTER_TEXT, _OPTIONS, _ONE_OPTION, _ENTRY_POINT, _PUBLIC_TESTS)
    return len(name) == 1 or any(kind.fullmatch(folded(name)) for kind in kinds)


@functools.lru_cache(1024, typed=True)
def folded(name: Any) -> str:
    return re.sub(r"[\s_-]+", "", str(name)).lower()


def matching(names: re.Pattern[str], data: Any) -> dict[str, Any]:
    """The fields with such a name that are not blank."""
    fields = data.items() if isinstance(data, Mapping) else ()
    return {name: value for name, value in fields if names.fullmatch(folded(name)) and not _is_blank(value)}


def listed_in(value: Any) -> Any:
    """The list or mapping that a CSV cell spells in JSON, Python or NumPy's manner; else the value itself."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if not (isinstance(value, str) and re.match(r"\s*[\[{]", value)):
        return value
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(value)
    # NumPy prints no commas, and Python would join its strings into one.
    quoted = r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s+(?=['"]))?"""
    spelled = re.sub(quoted, lambda match: match[1] + ("," if match[2] else ""), value.strip())
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if isinstance(parsed := ast.literal_eval(spelled), list | dict):
            return parsed
    return value


def _tested_name(data: Any) -> str | None:
    """The first function that an assertion calls, and that neither Python nor the tests provide."""
    fields = matching(_TEST_SETUP, data) | matching(TESTS_NAME, data)
    source = "\n".join(map(source_of, fields.values()))
    assertions = re.findall(r"(?m)^[ \t]*(?:assert\b|self\.assert\w+)([^\"'\n]*)", source)
    for name in dict.fromkeys(_CALLED.findall("\n".join(assertions))):
        provided = rf"(?m)^[ \t]*(?:(?:def|class|from|import) .*\b{name}\b|{name} ?=)"
        if not (hasattr(builtins, name) or keyword.iskeyword(name) or re.search(provided, source)):
            return str(name)
    return None


def _is_blank(value: Any) -> bool:
    if isinstance(value, str | list | tuple | dict):
        return not (value.strip() if isinstance(value, str) else value)
    return value is None or (isinstance(value, float) and value != value)


def _sections(names: re.Pattern[str], text: str, data: Any) -> list[str]:
    sections: dict[str, str] = {}
    for name, value in matching(names, data).items():
        body, heading = _flat(value), name.replace("_", " ").strip().capitalize()
        section = f"{heading}:\n{body}" if "\n" in body else f"{heading}: {body}"
        is_quoted = body in text and (len(body) >= 20 or text.rstrip().endswith(body))
        # `load_tasks` has put a question's context there, in a layout of its own.
        is_merged = name == "context" and text.startswith("Context: ")
        if body and not (is_quoted or is_merged or section in text):
            sections.setdefault(body, section)
    return list(sections.values())


def _flat(value: Any) -> str:
    if isinstance(value, Mapping):
        parts = list(matching(_TEXT_PART, value).values())
        if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
            parts = list(zip(*parts, strict=True))
        if parts and isinstance(value.get("role"), str):
            parts[0] = f"{value['role']}: {_flat(parts[0])}"
        rest = (f"{k}: {_flat(v)}" for k, v in value.items() if not _REVEALING.search(folded(k)))
        return "\n".join(map(_flat, parts) if parts else rest)
    if isinstance(value, list | tuple):
        rows = (" | ".join(map(_flat, row)) if isinstance(row, list) else _flat(row) for row in value)
        return "\n".join(rows)
    return "" if _is_blank(value) else str(value).replace("\r\n", "\n").strip()


def _option_pairs(value: Any) -> list[tuple[Any, Any]]:
    value = listed_in(value)
    if isinstance(value, str):
        value = _split_options(value)
    labels: Any = None
    if isinstance(value, Mapping):
        if _is_sequence(keys := sorted(value, key=_label_order)):
            return [(key, value[key]) for key in keys]
        labels, value = listed_in(value.get("label")), listed_in(value.get("text"))
    if not isinstance(value, list | tuple):
        return []
    if value and all(isinstance(item, Mapping) for item in value):
        labels = [item.get("label", item.get("key", item.get("id"))) for item in value]
    if not (isinstance(labels, list) and len(labels) == len(value) and _is_sequence(labels)):
        labels = map(option_letter, range(len(value)))
    return list(zip(labels, value, strict=True))


def _split_options(text: str) -> list[str]:
    labelled = re.split(r"[\s,;|]+(?=\(?[A-Za-z]\s?(?:\)|[.:]\s))", text.strip())
    if _is_sequence([match and match[1] for match in map(_LABELLED.fullmatch, labelled)]):
        return labelled
    mark = next((mark for mark in ("\n", "|", ";", ", ", " / ") if mark in text.strip()), ",")
    return [part for part in text.split(mark) if part.strip()]


def _option_columns(data: Any) -> list[tuple[Any, Any]]:
    found = {}
    for name, value in data.items() if isinstance(data, Mapping) else ():
        if match := _ONE_OPTION.fullmatch(folded(name)):
            found[match[1] or match[2]] = value
    if not found:
        found = matching(re.compile("[a-j]"), data)
        # Fields called a and b are more often a sum's operands.
        are_capitals = all(name.isupper() and isinstance(value, str) for name, value in found.items())
        if len(found) < (2 if are_capitals else 4):
            return []
    labels = sorted(found, key=_label_order)
    return [(label, found[label]) for label in labels] if _is_sequence(labels) else []


def _label_order(label: Any) -> tuple[int, str]:
    return len(str(label)), str(label).upper()


def _is_sequence(labels: list[Any]) -> bool:
    given, places = [str(label).upper() for label in labels], range(len(labels))
    runs = [option_letter(n) for n in places], [str(n) for n in places], [str(n + 1) for n in places]
    return len(given) > 1 and given in runs


def _is_listed(letter: str, option: str, text: str) -> bool:
    return option in text and bool(re.search(rf"(?i:\b{letter})\s?[).:\]]\s*{re.escape(option)}", text))
