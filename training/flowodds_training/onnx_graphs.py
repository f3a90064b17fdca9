"""Write one torch module as an ONNX graph."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
import torch

TOLERANCE = 1e-4
_OPSET = 18


def write_graph(
    module: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    axes: Mapping[str, Sequence[str]],
    outputs: Sequence[str],
    file: Path,
) -> None:
    """`axes` names the leading, variable dimensions of each input. None may be 0 or 1 in `example`."""
    shapes = [dict.fromkeys(range(len(axes[name])), torch.export.Dim.DYNAMIC) for name in example]
    exporter_log = logging.getLogger("torch.onnx")
    level = exporter_log.level
    exporter_log.setLevel(logging.ERROR)  # it lists every optional package that is absent
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                _Keyworded(module, list(example)).eval(),
                (list(example.values()),),
                input_names=list(example),
                output_names=list(outputs),
                dynamic_shapes=(shapes,),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    finally:
        exporter_log.setLevel(level)
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter stores stack traces, which hold local paths and double the size of a small graph.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
    onnx.save(model, file)


class _Keyworded(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.module, self.names = module, names

    def forward(self, values: list[torch.Tensor]) -> object:
        return self.module(**dict(zip(self.names, values, strict=True)))
