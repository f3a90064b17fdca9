"""What a prompt asks for, from its wording. A few broad cues carry over between runs better than words do."""

from flowodds.features.memo import Memo

_ONLY_LETTERS = bytes(byte if bytes([byte]).islower() else ord(" ") for byte in range(256))
_CUES = {
    "reason": "step steps think reasoning stepwise carefully",
    "solve": "solve solving compute calculate calculation calculations",
    "terse": "only concise concisely brief short shortest without single just exact",
    "verbose": "detailed explain explanation comprehensive thorough elaborate justify justification",
    "number": "number numerical numeric integer digits",
    "format": "format formatted formatting extract",
    "boxed": "boxed",
    "final": "final",
    "answer": "answer",
    "review": "review verify check validate critique evaluate feedback assess",
    "revise": "refine revise improve correct fix adjust reflect",
    "keep": "unchanged original",
    "select": "select choose best vote consensus majority consistent",
    "merge": "synthesize combine integrate aggregate merge consolidate",
    "several": "multiple different diverse various alternative three list",
    "restate": "rephrase simplify translate summarize summary restate",
    "plan": "plan decompose break identify principles analyze",
    "insight": "insights perspectives context contextual cultural creative",
    "code": "code python function",
    "confidence": "confidence score",
}
_CUE_OF = {word.encode(): cue for cue, words in _CUES.items() for word in words.split()}
_CUE_WORDS = frozenset(_CUE_OF)
_READ_CHARACTERS = 2000


def cues(prompt: str) -> tuple[str, ...]:
    return _KNOWN[prompt[:_READ_CHARACTERS]]


def _cues(prompt: str) -> tuple[str, ...]:
    words = prompt.lower().encode("ascii", "replace").translate(_ONLY_LETTERS).split()
    return tuple(sorted({_CUE_OF[word] for word in _CUE_WORDS.intersection(words)}))


_KNOWN = Memo(_cues, room=2_000_000, longest=_READ_CHARACTERS)
