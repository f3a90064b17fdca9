"""Plain descriptions of what flowodds offers and reads, in the form that the references hold."""

import inspect
import json
import pkgutil

import click

from flowodds.cli import main
from released import FOLDER


def stored(name):
    return json.loads((FOLDER / name).read_text("utf-8"))


def dataset_contents(dataset):
    runs = ("id", "family", "source", "benchmark", "model", "fold", "primary", "extra")
    outcomes = ("workflow_id", "task_id", "score", "cost", "run", "benchmark", "extra")
    return {
        "workflows": {id: [w.key, w.model, w.extra] for id, w in dataset.workflows.items()},
        "tasks": {id: [task.text, task.data] for id, task in dataset.tasks.items()},
        "runs": [[getattr(run, name) for name in runs] for run in dataset.runs.values()],
        "outcomes": [[getattr(outcome, name) for name in outcomes] for outcome in dataset.outcomes],
    }


def labels(contents):
    """What training takes from an imported journal. Run names lose their prefix, which is only a digest."""
    outcomes = [[*row[:4], row[4].partition("/")[2]] for row in contents["outcomes"]]
    return contents["workflows"], contents["tasks"], outcomes


def parameters(path):
    """[name, kind, default] for each parameter of "module:name", or None if it has no signature."""
    target = pkgutil.resolve_name(path)
    if inspect.isclass(target) and issubclass(target, BaseException):
        target = target.__init__
    if not (inspect.isfunction(target) or inspect.ismethod(target) or inspect.isclass(target)):
        return None
    return [
        [parameter.name, parameter.kind.name, _default(parameter.default)]
        for parameter in inspect.signature(target).parameters.values()
    ]


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return repr(value) if isinstance(value, str | int | float | None) else "optional"


def command(words):
    """The options of a command by each spelling, and its arguments by position."""
    found = main
    for word in words.split()[1:]:
        found = found.get_command(click.Context(found), word)
        assert found is not None, f"there is no {words}"
    described = {}
    for parameter in found.params:
        if isinstance(parameter, click.Option):
            names = [*parameter.opts, *parameter.secondary_opts]
        else:
            names = [f"argument {sum(name.startswith('argument') for name in described) + 1}"]
        details = {
            "required": parameter.required,
            "flag": getattr(parameter, "is_flag", False),
            "many": parameter.multiple or parameter.nargs == -1,
            "choices": list(getattr(parameter.type, "choices", ())),
        }
        described |= dict.fromkeys(names, details)
    return described
