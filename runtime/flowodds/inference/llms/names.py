"""Take a model's name apart, however it is written."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

_MAX_CHARACTERS = 300
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_M, _D, _Y = r"(?P<m>0[1-9]|1[0-2])", r"(?P<d>0[1-9]|[12]\d|3[01])", r"(?P<y>[23]\d)"
_MONTH = (
    r"(?P<m>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DATES = [
    re.compile(rf"(?<![a-z\d])(?<!\d\.){form}(?![a-z\d])")
    for form in (
        rf"20{_Y}[-.]?{_M}[-.]?{_D}",
        rf"{_M}-?{_D}-?20{_Y}",
        rf"{_Y}-?{_M}-?{_D}",
        rf"20{_Y}-?{_M}",
        rf"{_M}-20{_Y}",
        rf"{_MONTH}-?(?:20)?{_Y}",
        rf"{_Y}{_M}",
        rf"{_M}-?{_D}",
    )
]
_FOLDER_TAILS = re.compile(r"/(?:snapshots/\w+|checkpoint-\d+|versions/\w+)?/*$|\.(?:gguf|bin|safetensors)$")
_DOTTED_PREFIX = re.compile(r"^(?:[a-z_-]+\.)+(?=[a-z]{2})")
_PACKAGING = re.compile(
    r"(?<![a-z\d])(?:i?q\d(?:-(?:[01]|k|xx?s|nl))(?:-(?:xl|[sml]))?|q[2-8]|(?:nv|mx)?fp\d+|bf16|f16|f32|nf4"
    r"|int[48]|w\da\d+|\d+-?bits?|exl2|[\d.]+bpw|\d+k|\d+e|a[\d.]+b|4096|8192|32768|131072)(?![a-z\d])"
)
_SIZE = re.compile(r"(?<![a-z\d.])(?:(\d+)x|e)?(\d+(?:\.\d+)?)([bmt])(?![a-z\d])")
_BILLIONS = {"m": 0.001, "b": 1.0, "t": 1000.0}
# The T5, BERT and GPT-2 generation names its sizes in words.
_WORD_SIZED = re.compile(r"(?<![a-z])(?:(?:m|by|code)?t[05]|bart|bert|gpt-?2)(?![\d.])")
_WORD_SIZES = {"small": 0.08, "base": 0.25, "medium": 0.4, "large": 0.8, "xl": 3.0, "xxl": 11.0}
_REVISION = re.compile(r"(?<![a-z\d.])(?:(00\d)|v(0\.?\d))(?![a-z\d])")
_RESPELLINGS = [
    (re.compile(spelling), usual)
    for spelling, usual in (
        (r"^gpt-?35", "gpt-3.5"),  # Azure forbids dots.
        (r"^chatgpt", "gpt-chatgpt"),
        (r"^4o\b", "gpt-4o"),
        (r"^gpt-(?=o\d)", ""),
        (r"^(?=(?:opus|sonnet|haiku)(?![a-z]))", "claude-"),
        (r"beta\d", "beta"),
        (r"non?-?(?:think(?:ing)?|reasoning)", "none"),
        (r"(?:extra|x)-high", "xhigh"),
        (r"reasoning-effort|effort", ""),
    )
]
_TOKEN = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)*")

EFFORTS = {
    **dict.fromkeys(("none", "minimal"), -2),
    "low": -1,
    "medium": 0,
    **dict.fromkeys(("high", "xhigh", "max", "thinking", "think", "reasoning"), 1),
}
"""Steps of reasoning effort, from a model's usual setting."""
_ALSO_TIERS = ("medium", "max")
_EARLY = {"preview": "preview", "exp": "preview", "experimental": "preview"}
_PACKAGES = re.compile(
    r"instruct|inst|chat|it|hf|base|beta|free|default|unknown|online|nitro|cloud|versatile|batch"
    r"|gptq|awq|gguf|ggml|mlx|bnb|qat|ud|quantized|dynamic|tee|ai|v"
)
_MAKERS = re.compile(
    r"(?:(?:meta|openai|anthropic|google|nvidia|amazon|ibm|microsoft|cohere|alibaba|xai|zai|z|org|moonshotai"
    r"|xiaomi|mistralai|c4ai|databricks|azure|bedrock|vertex|ollama|groq|together|openrouter"
    r"|litellm|vllm|hf|ai|open(?=-mi))-)+"
)


class Date(NamedTuple):
    """A date as names give it: 0613 has no year, and 2407 no day."""

    year: int | None
    month: int
    day: int | None

    def near(self, moment: float) -> float:
        """In fractional years. A missing year is the one that brings it nearest to `moment`."""
        part = (self.month - 1 + ((self.day or 15) - 1) / 31) / 12
        return (round(moment - part) if self.year is None else self.year) + part


class Name(NamedTuple):
    """`stem` and `size` (billions of parameters) say which model it is, and the rest which snapshot."""

    words: tuple[str, ...]
    numbers: tuple[str, ...]
    size: float | None
    date: Date | None
    marks: frozenset[str]
    effort: int | None
    latest: bool

    @property
    def stem(self) -> tuple[str, ...]:
        return (*sorted(set(self.words)), *self.numbers)

    @property
    def version(self) -> float | None:
        return float(".".join(self.numbers[0].split(".")[:2])) if self.numbers else None

    @property
    def revisions(self) -> frozenset[str]:
        """The 002 of gemini-1.5-pro-002, or the v0.2 of Mistral 7B."""
        return frozenset(mark for mark in self.marks if mark.startswith("revision"))

    def with_tier_as_effort(self) -> Name | None:
        """The other reading of a last word that is a tier in qwen-max and an effort in gpt-5-medium."""
        if len(self.words) < 2 or self.words[-1] not in _ALSO_TIERS or not (self.numbers or self.size):
            return None
        return self._replace(words=self.words[:-1], effort=EFFORTS[self.words[-1]])


def parse(name: str) -> Name:
    text, marks = _without_address(unicodedata.normalize("NFKC", name[-_MAX_CHARACTERS:]).casefold().strip())
    text = _with_plain_separators(text)
    text, date = _take_date(_PACKAGING.sub("", text))
    if revision := _REVISION.search(text):
        marks.add("revision " + revision[revision.lastindex or 0].replace(".", ""))
        text = _REVISION.sub("", text)
    text, size = _take_size(text)
    # claude-3-5-sonnet and qwen2-5 are versions 3.5 and 2.5.
    text = re.sub(r"(?<![\d.])(\d)-(\d\d?)(?![a-z\d.])", r"\1.\2", text)
    words, numbers, efforts, latest = [], [], [], False
    for token in _TOKEN.findall(text):
        if token[0].isdecimal():
            numbers.append(token.removesuffix(".0"))
        elif token in EFFORTS and token not in _ALSO_TIERS:
            efforts.append(EFFORTS[token])
        elif token in _EARLY:
            marks.add(_EARLY[token])
        elif token == "latest":
            latest = True
        elif not _PACKAGES.fullmatch(token):
            words.append(token)
    if size:
        # What hosts call their quantised copies of open models.
        words = [word for word in words if word not in ("turbo", "instant", "fast")]
    if "chat" in text.split("-") and len(words) == 1 and not (numbers or size):
        words.append("chat")
    return Name(
        tuple(words), tuple(numbers), size, date, frozenset(marks), min(efforts, default=None), latest
    )


def _without_address(text: str) -> tuple[str, set[str]]:
    """Drop who serves the model, and where."""
    marks = set()
    text = _FOLDER_TAILS.sub("", text.replace("\\", "/")).rpartition("/")[2].rpartition("models--")[2]
    if tuned := re.match(r"(?:\w+:)?ft:([^:]+)(.*)", text) or re.match(r"(.+)\.ft-(.*)", text):
        text = tuned[1]
        marks.add("tuned " + tuned[2])
    text = _DOTTED_PREFIX.sub("", re.sub(r"^[\w.-]+?(?:--|__)(?=[a-z])|@(?!\d{3}).*", "", text))
    # Bedrock's own version follows the model's, except in its names for Claude 2.1 and Mistral.
    text = re.sub(r"(claude-v2|-v0):(\d)", r"\1.\2", text)
    text = re.sub(r"-v?\d:\d(?::\w+)?$|(?<=\d{8})-v\d$|-v\d(?=@)|-v1(?:\.0)?$", "", text)
    return text, marks


def _with_plain_separators(text: str) -> str:
    text = re.sub(r"(?<=\d)p(?=\d)|(?<=-[01])_(?=\d[bm])", ".", text)
    text = re.sub(r"(?<=\d)\+|(?<=\br)\+", "-plus", text)
    text = re.sub(r"[^\w.]+|_|(?<!\d)\.|\.(?!\d)", "-", text).strip("-")
    if makers := _MAKERS.match(text):
        text = text[makers.end() :]
    for spelling, usual in _RESPELLINGS:
        text = spelling.sub(usual, text)
    return text


def _take_date(text: str) -> tuple[str, Date | None]:
    for form in _DATES if re.search(r"\d\d", text) else ():
        if found := form.search(text):
            parts = found.groupdict()
            month = int(parts["m"]) if parts["m"].isdecimal() else _MONTHS.index(parts["m"][:3]) + 1
            year = 2000 + int(parts["y"]) if "y" in parts else None
            return form.sub("", text), Date(year, month, int(parts["d"]) if "d" in parts else None)
    return text, None


def _take_size(text: str) -> tuple[str, float | None]:
    text = re.sub(r"(?<=[a-z]{3})(?=[\d.]+b\b)", "-", text)
    sizes = [
        int(experts or 1) * float(count) * _BILLIONS[unit] for experts, count, unit in _SIZE.findall(text)
    ]
    # "1m" is a context length.
    sizes = [size for size in sizes if size > 0.01]
    text = _SIZE.sub("", text)
    if not sizes and _WORD_SIZED.search(text):
        tokens = text.split("-")
        sizes = [_WORD_SIZES[token] for token in tokens if token in _WORD_SIZES]
        text = "-".join(token for token in tokens if token not in _WORD_SIZES)
    return text, round(max(sizes), 4) if sizes else None
