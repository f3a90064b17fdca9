"""A trained model, still in torch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from flowodds.features.text import Floats
from flowodds.inference.engine import batches_by_size
from flowodds.inference.memory import Memory, task_keys
from flowodds_training.examples import Examples, Indices
from flowodds_training.network import Ensemble

_PAIRS_AT_ONCE = 8192


@dataclass
class Model:
    network: Ensemble
    memory: Memory

    @torch.no_grad()
    def logits(self, examples: Examples, workflows: Indices, tasks: Indices) -> tuple[Floats, Floats]:
        """For each (workflow, task), the model's logit and those of its members."""
        network, device = self.network.eval(), self.network.task_level.device
        distinct, places = np.unique(workflows, return_inverse=True)
        batches = list(batches_by_size([examples.features[index] for index in distinct]))
        encoded = torch.cat(
            [network.encode_workflows(examples.inputs(distinct[rows], device)) for rows in batches]
        )
        workflow_states = encoded[np.argsort(np.concatenate(batches))]
        offsets, _ = self.memory.recall(task_keys([task.text for task in examples.tasks]))
        task_states = network.encode_tasks(
            *(torch.from_numpy(a).to(device) for a in (examples.task_features, offsets))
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
