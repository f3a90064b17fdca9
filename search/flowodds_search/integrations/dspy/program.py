"""A DSPy program as a workflow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from flowodds import Workflow
from flowodds.errors import InputError
from flowodds.tracing.dialects.dspy import Reading
from flowodds_search.integrations.conversion import Original, converted, warn_of_unread
from flowodds_search.integrations.hosts import import_host


def to_workflow(program: Any, *, id: str | None = None, model: str | None = None) -> Workflow:
    """One node for each call of a predictor, with edges from the source of `forward`. Nothing is run.

    What could not be read is listed in `extra["unread"]`, and raised as an `UnreadWarning`.

    Args:
        model: the LLM of predictors that have none of their own. By default, the configured one.
    """
    return warn_of_unread(Outline(program, model).workflow({}, id))


class Outline:
    """A program's calls and edges, read once. An optimizer changes only the instructions."""

    def __init__(self, program: Any, model: str | None) -> None:
        self._dspy = dspy = import_host("dspy", "dspy")
        if not isinstance(program, dspy.Module):
            raise InputError(f"expected a dspy.Module, not {type(program).__name__}")
        self._model = model or _model_name(dspy.settings.lm)
        self._original = Original([program, dspy.settings.lm, dspy.settings.adapter])
        # named_predictors has the names that optimizers use, but leaves out compiled parts.
        modules = list(program.named_sub_modules())
        predictors = {id(part): (name.removeprefix("self."), part) for name, part in modules}
        predictors.update({id(part): (name, part) for name, part in program.named_predictors()})
        self._names = {key: name for key, (name, _) in predictors.items()}
        self._tools = {
            id(predictor): list(tools)
            for _, module in modules
            if isinstance(tools := vars(module).get("tools"), dict)
            for predictor in module.predictors()[:1]
        }
        self._reading = reading = Reading(dspy, program)
        idle = [part for module in reading.idle for _, part in module.named_sub_modules()]
        accounted = {id(predictor) for predictor in (*reading.predictors, *idle)}
        missed = [
            p for key, (_, p) in predictors.items() if isinstance(p, dspy.Predict) and key not in accounted
        ]
        reading.unread += [f"where {self._name(p)} is called (it is kept, with no edges)" for p in missed]
        self._calls = reading.predictors + missed
        if not self._calls:
            raise InputError(f"{type(program).__name__} has no predictors")

    def workflow(self, instructions: Mapping[str, str], id: str | None = None) -> Workflow:
        """The workflow, with these instructions in place of the named predictors' own."""
        nodes, unread = [], list(self._reading.unread)
        uses: Counter[str] = Counter()
        for predictor in self._calls:
            name = self._name(predictor)
            uses[name] += 1
            node = self._node(predictor, instructions.get(name, predictor.signature.instructions))
            nodes.append({"id": name if uses[name] == 1 else f"{name}#{uses[name]}", **node})
            if predictor.demos:
                unread.append(f"the {len(predictor.demos)} demos of {name}")
            if (samples := predictor.config.get("n") or 1) > 1:
                unread.append(f"that {name} draws {samples} samples (it is counted once)")
        edges = [(nodes[source]["id"], nodes[target]["id"]) for source, target in self._reading.trace.links]
        return converted("DSPy", nodes, edges, unread, id=id, model=self._model, original=self._original)

    def _name(self, predictor: Any) -> str:
        return self._names.get(id(predictor), "predictor")

    def _node(self, predictor: Any, instructions: str) -> dict[str, Any]:
        outputs = predictor.signature.output_fields
        lines = [instructions]
        for name, field in {**predictor.signature.input_fields, **outputs}.items():
            description = (field.json_schema_extra or {}).get("desc") or ""
            # DSPy fills in "${name}" for a field that has no description.
            if description and not description.startswith("${"):
                lines.append(f"{name}: {description}")
        return {
            "prompt": "\n".join(lines),
            "role": self._name(predictor).removesuffix(".predict"),
            "operator": "ChainOfThought" if "reasoning" in outputs else "Predict",
            "model": _model_name(predictor.lm),
            "tools": self._tools.get(id(predictor), []),
            "inputs": list(predictor.signature.input_fields),
            "outputs": list(outputs),
        }


def _model_name(lm: Any) -> str | None:
    """Without the provider in front: "openai/gpt-4o-mini" is "gpt-4o-mini" everywhere else."""
    name = getattr(lm, "model", None)
    return name.rpartition("/")[2] if isinstance(name, str) else None
