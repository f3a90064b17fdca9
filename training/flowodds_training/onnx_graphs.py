"""Write one torch module as an ONNX graph."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

TOLERANCE = 1e-4
_OPSET = 18
_WORTH_HALVING = 256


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
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    del graph.value_info[:]
    _store_halves(graph)
    onnx.save(model, file)


def _store_halves(graph: onnx.GraphProto) -> None:
    """Store as float16 the weights that lose nothing by it. onnxruntime widens them once, on loading."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size >= _WORTH_HALVING:
            with np.errstate(over="ignore"):
                halves = values.astype(np.float16)
            if (halves == values).all():
                name = tensor.name
                tensor.CopyFrom(numpy_helper.from_array(halves, f"{name}.half"))
                graph.node.insert(
                    0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
                )


class _Keyworded(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.module, self.names = module, names

    def forward(self, values: list[torch.Tensor]) -> object:
        return self.module(**dict(zip(self.names, values, strict=True)))
