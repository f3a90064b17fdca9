"""A trained model, still in torch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from flowodds.features.text import Floats
from flowodds.inference.abilities import Abilities, look_up_abilities
from flowodds.inference.engine import batches_by_size
from flowodds.inference.llms import LlmTable
from flowodds.inference.memory import Memory, task_keys
from flowodds_training.examples import Examples, Indices
from flowodds_training.network import Ensemble

_PAIRS_AT_ONCE = 8192


@dataclass
class Model:
    network: Ensemble
    memory: Memory

    def abilities(self, examples: Examples, workflows: Indices) -> Abilities:
        features = [examples.features[index] for index in workflows]
        return look_up_abilities(LlmTable.load(), features, self.memory.corrections)

    @torch.no_grad()
    def logits(self, examples: Examples, workflows: Indices, tasks: Indices) -> tuple[Floats, Floats]:
        """For each (workflow, task), the model's logit and those of its members."""
        network, device = self.network.eval(), self.network.task_level.device
        distinct, places = np.unique(workflows, return_inverse=True)
        batches = list(batches_by_size([examples.features[index] for index in distinct]))
        levels = torch.from_numpy(self.abilities(examples, distinct).levels).to(device)
        encoded = torch.cat(
            [
                network.encode_workflows(examples.inputs(distinct[rows], device) | {"ability": levels[rows]})
                for rows in batches
            ]
        )
        workflow_states = encoded[np.argsort(np.concatenate(batches))]
        used, tasks = np.unique(tasks, return_inverse=True)
        offsets, _ = self.memory.recall(task_keys([examples.tasks[index].text for index in used]))
        task_states = network.encode_tasks(
            *(torch.from_numpy(a).to(device) for a in (examples.task_features[used], offsets))
        )
        chunks = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(tasks), _PAIRS_AT_ONCE)]
        results = [
            network.logits(workflow_states[places[chunk]], task_states[tasks[chunk]]) for chunk in chunks
        ]
        total, members = (torch.cat(part).cpu().numpy() for part in zip(*results, strict=True))
        return total, members

    def odds(self, examples: Examples, workflows: Indices, tasks: Indices) -> Floats:
        """What the runtime would answer for each (workflow, task)."""
        logits = torch.from_numpy(self.logits(examples, workflows, tasks)[0])
        return logits.sigmoid().numpy() * ~examples.broken[workflows]
