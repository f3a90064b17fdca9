"""The screen: whether a prompt tries to solve the task at all, and whether anyone could.

Recorded runs hold almost no such prompts or tasks, so it learns them from constructed examples. It is apart
from the members, so that those examples do not bend how sound prompts are ranked.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from flowodds.features.tasks import TASK_NUMBERS
from flowodds.features.wording import INTENT_NUMBERS

PURPOSES = ("general", "useless", "elsewhere", "sentiment", "translation", "summarising", "sql")
_IN_ANY_STEP = 3
_HIDDEN = 128
_DROPOUT = 0.3
_TEXT_GAIN = 4.0  # a unit vector's entries are small beside the numbers
_PENALTY = 4.0  # logits: a workflow that would solve 90% then solves 14%
_SHARPNESS = 2.0  # a faint doubt should not reorder sound prompts


def _reader(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Dropout(_DROPOUT), nn.Linear(_HIDDEN, outputs)
    )


def in_place(purposes: Tensor, answers: Tensor) -> Tensor:
    """A step that only feeds another may translate or summarise. `answers` is the odds that it does not."""
    return torch.cat([purposes[..., :_IN_ANY_STEP], purposes[..., _IN_ANY_STEP:] * answers], -1)


class Screen(nn.Module):
    """A prompt has shares in a few purposes, and each purpose misses a task or does not.

    The two meet in a dot product, so prompts and tasks are still encoded apart.
    """

    def __init__(self, text_size: int) -> None:
        super().__init__()
        self.prompt_reader = _reader(3 * text_size + INTENT_NUMBERS, len(PURPOSES))
        self.task_reader = _reader(text_size + TASK_NUMBERS, len(PURPOSES) + 1)

    def read_prompts(self, prompts: Tensor, intents: Tensor) -> Tensor:
        """Logits of each purpose."""
        texts = torch.cat([prompts, intents[..., :-INTENT_NUMBERS]], -1) * _TEXT_GAIN
        return self.prompt_reader(torch.cat([texts, intents[..., -INTENT_NUMBERS:]], -1))

    def read_tasks(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits that each purpose misses the task, and that the task is beyond any workflow."""
        logits = self.task_reader(features * _TEXT_GAIN)
        return logits[..., :-1], logits[..., -1:]

    def encode_workflows(self, prompts: Tensor, intents: Tensor, answers: Tensor, shares: Tensor) -> Tensor:
        purposes = (_SHARPNESS * self.read_prompts(prompts, intents)).softmax(-1)
        return (in_place(purposes, answers) * shares[..., None]).sum(1)

    def encode_tasks(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """What each purpose adds to a pair's logit, and what the task itself adds."""
        misses, beyond = self.read_tasks(features)
        return -_PENALTY * (_SHARPNESS * misses).sigmoid(), -_PENALTY * (_SHARPNESS * beyond).sigmoid()
