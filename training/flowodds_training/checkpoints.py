"""Save training state after every epoch, so that a killed run resumes. Nothing is pickled."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from flowodds.storage.atomic import replacing_file

Tensors = dict[str, torch.Tensor]


class Checkpoints:
    """`fingerprint` covers the data and the recipe: each run has its own files in the folder."""

    def __init__(self, folder: Path | None, fingerprint: str) -> None:
        self.folder = None if folder is None else folder / fingerprint[:32]

    def save(
        self, name: str, groups: Mapping[str, Mapping[str, torch.Tensor]], progress: dict[str, Any]
    ) -> None:
        if self.folder is None:
            return
        flat = {
            f"{group}/{key}": tensor.detach().cpu().contiguous().clone()
            for group, tensors in groups.items()
            for key, tensor in tensors.items()
        }
        with replacing_file(self.folder / f"{name}.safetensors") as partial:
            save_file(flat, partial, {"progress": json.dumps(progress)})

    def load(self, name: str) -> tuple[dict[str, Tensors], dict[str, Any]] | None:
        if self.folder is None:
            return None
        groups: dict[str, Tensors] = {}
        try:
            with safe_open(self.folder / f"{name}.safetensors", "pt") as stored:
                for key in stored.keys():  # noqa: SIM118
                    group, _, rest = key.partition("/")
                    groups.setdefault(group, {})[rest] = stored.get_tensor(key)
                return groups, json.loads(stored.metadata()["progress"])
        except (FileNotFoundError, SafetensorError):
            return None


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> Tensors:
    state = optimizer.state_dict()["state"]
    return {f"{index}.{name}": tensor for index, entry in state.items() for name, tensor in entry.items()}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Tensors) -> None:
    state: dict[int, Tensors] = {}
    for key, tensor in tensors.items():
        index, _, name = key.partition(".")
        state.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})
