"""The text of a deployed module, for each kind of winner."""

from __future__ import annotations

import ast
import dataclasses
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from flowodds import Task, Workflow
from flowodds.errors import FlowoddsError, InputError, MissingExtraError
from flowodds.readers.files.decoding import read_text
from flowodds.readers.task_files import task_from_record
from flowodds_search import errors, placeholders, sandbox
from flowodds_search.adaptflow import Design
from flowodds_search.agentxray import Agent, Chain, tools
from flowodds_search.agentxray.chain import tools_of
from flowodds_search.deploy.inlining import Inliner
from flowodds_search.deploy.literals import literal
from flowodds_search.deploy.sources import Source, Symbol
from flowodds_search.graders import visible_part, with_public_tests
from flowodds_search.loop import Start
from flowodds_search.loop.code import CodeProgram
from flowodds_search.programs import GraphProgram
from flowodds_search.raas import Policy
from flowodds_search.session import Run
from flowodds_search.winners import load_winner

_STANDALONE = "flowodds_search.deploy.standalone"
_SECTIONS = {
    "Errors": ("flowodds.errors", "flowodds_search.errors"),
    "Running the winner": (CodeProgram.__module__, Chain.__module__, GraphProgram.__module__),
    "Calling the LLM": (_STANDALONE, "flowodds_search.llm"),
    "Tools": ("flowodds_search.agentxray", "flowodds_search.graders.code"),
    "The sandbox": ("flowodds_search.sandbox",),
    "Reading a task": ("flowodds.task", "flowodds_search.graders", "flowodds.readers"),
}
# With no field beside the text, there is nothing to add to it or to hide.
_FOR_TEXT_ONLY: dict[Any, str] = {
    task_from_record: """def task_from_record(record, field):
    if not (isinstance(record, str) and record.strip()):
        raise InputError("written with --text-only, this module takes only a string that is not blank")
    return Task(record.replace("\\r\\n", "\\n"))""",
    visible_part: "def visible_part(task):\n    return task",
    with_public_tests: "def with_public_tests(task):\n    return task.text",
}
_WITHOUT_PLACEHOLDERS = """def fill(prompt, task, text_field):
    if "{" in prompt:
        raise InputError("this module was written for prompts without placeholders; deploy the new prompt")
    return Filled(prompt, False)"""
_SANDBOXED = (
    "That code runs only in a sandbox, without your files or the network, which needs Linux and bubblewrap. "
    "Without one `solve` refuses, unless you pass allow_unisolated=True, which puts both in the code's reach."
)


@dataclass
class Module:
    """What fills the template. `constants` are source, and `own` is an expression for the user's code."""

    method: str
    title: str
    constants: dict[str, str]
    runs_code: bool = False
    notices: list[str] = field(default_factory=list)
    own: str = ""
    own_imports: set[str] = field(default_factory=set)
    stand_ins: dict[Symbol, Symbol | str] = field(default_factory=dict)

    @property
    def sandboxed(self) -> bool:
        """The user's own code is handed the sandbox, whether or not it says that it runs any code."""
        return self.runs_code or bool(self.own)

    def add_own(self, source: str, name: str) -> None:
        """Bring along the file, or import the module, that defines the user's OPERATORS or TOOLS."""
        if source.endswith(".py"):
            text = read_text(Path(source))
            self.constants[f"YOUR_{name}"] = literal(text)
            self.own, self.own_imports = f'own_definition(YOUR_{name}, "{name}")', _imported_by(text)
        else:
            self.own = f'own_definition({literal(f"from {source} import {name}")}, "{name}")'
            self.own_imports = _imported_by(f"import {source}")
        self.notices.append(f"Your own {name.lower()} run unsandboxed, as they did in the search.")
        if not self.runs_code:
            self.notices.append(f"They may run an LLM's code. {_SANDBOXED}")
        if others := sorted(self.own_imports - {"flowodds", "flowodds_search", "openai"}):
            self.notices.append(f"They import {', '.join(others)}, which must be importable too.")

    def render(self, settings: Mapping[str, Any], text_only: bool) -> tuple[str, str]:
        """The module's text, and the command that installs what it needs."""
        if not self.sandboxed:
            settings = {name: value for name, value in settings.items() if not name.startswith("code_")}
        needs_flowodds = self.method == "raas" or bool(self.own_imports & {"flowodds", "flowodds_search"})
        template = jinja2.Template(
            resources.files(__package__).joinpath("module.py.jinja").read_text("utf-8"), trim_blocks=True
        )
        values = vars(self) | {"sandboxed": self.sandboxed, "text_only": text_only, "install": "INSTALL"}
        text = template.render(values, constants={**self.constants, "SETTINGS": literal(settings)})
        stand_ins = self._stand_ins() | {_symbol(f): new for f, new in _FOR_TEXT_ONLY.items() if text_only}
        text = Inliner(stand_ins, _installed() if needs_flowodds else {}, _SECTIONS).inline(text)
        packages = sorted(_imported_by(text) - {"flowodds", "flowodds_search"})
        install = f"pip install {' '.join(packages)}"
        install += " .  # in a clone of flowodds, which needs no extra" if needs_flowodds else ""
        return text.replace("INSTALL", install, 1), install

    def _stand_ins(self) -> dict[Symbol, Symbol | str]:
        replaced = (Run, Workflow, MissingExtraError)
        child = f"def _child_source():\n    return {literal(sandbox._child_source(), '    ')}"
        stand_ins: dict[Symbol, Symbol | str] = {_symbol(sandbox._child_source): child, **self.stand_ins}
        if not self.sandboxed:
            stand_ins[_symbol(sandbox.Sandbox)] = 'class Sandbox:\n    """This winner runs no code."""'
        return stand_ins | {_symbol(real): Symbol(_STANDALONE, real.__name__) for real in replaced}


def for_design(design: Design, *, by_user: bool) -> Module:
    constants = {"NAME": literal(design.name), "WORKFLOW": literal(design.program("").workflow.code)}
    constants |= {"LLM": literal(design.model)} if design.model else {}
    author = (
        "is your own, which the search started from" if by_user else "was written by an LLM: read it first"
    )
    title = "The workflow that won a search"
    return Module("adaptflow", title, constants, True, [f"The code in WORKFLOW {author}. {_SANDBOXED}"])


def for_start(start: Start) -> Module:
    fields = ("id", "prompt", "role", "model")
    nodes = [
        {name: value for name in fields if (value := getattr(node, name)) or name == "id"}
        for node in start.workflow.nodes
    ]
    constants = {"NODES": literal(nodes), "EDGES": literal(list(start.workflow.edges))}
    constants |= {"LLM": literal(start.workflow.model)} if start.workflow.model else {}
    module = Module("start", "Your own prompts, which won a search", constants)
    if not any("{" in node.prompt for node in start.workflow.nodes):
        module.stand_ins[_symbol(placeholders.fill)] = _WITHOUT_PLACEHOLDERS
    return module


def for_chain(chain: Chain, own_tools: str | None) -> Module:
    steps = [dataclasses.asdict(step) if isinstance(step, Agent) else step for step in chain.steps]
    constants = {"STEPS": literal(steps), "OUTPUT_FORMAT": literal(chain.output_format)}
    module = Module("agentxray", "The chain that won an AgentXRay search", constants, chain.runs_code)
    if chain.runs_code:
        module.notices.append(f"Its tools run code that the LLM writes. {_SANDBOXED}")
    used = {name for step in chain.steps for name in tools_of(step)}
    built_in = {name for name in used if chain.toolbox[name] is tools.TOOLS.get(name)}
    module.stand_ins[Symbol(tools.__name__, "TOOLS")] = _toolbox_of(built_in)
    # In full, this alias would bring the sandbox and the task ahead of the chain.
    module.stand_ins[Symbol(tools.__name__, "Tool")] = "Tool = Callable[..., list[str]]"
    if own_tools and used != built_in:
        module.add_own(own_tools, "TOOLS")
    return module


def for_policy(
    policy: Policy, manifest: Mapping[str, Any], data_file: str, own_operators: str | None
) -> Module:
    constants = {"WINNER": literal(manifest), "DATA_FILE": literal(data_file)}
    module = Module("raas", "The controller that won a RAAS search", constants, policy.runs_code)
    module.notices.append("Keep the file that DATA_FILE names beside this one. It holds the weights.")
    if policy.runs_code:
        module.notices.append(f"Its operators run code that the LLM writes. {_SANDBOXED}")
    if own_operators:
        module.add_own(own_operators, "OPERATORS")
    return module


def _toolbox_of(names: set[str]) -> str:
    """The source of TOOLS with only these entries, so that the others are not copied."""
    table: Any = Source.of(tools.__name__).definitions["TOOLS"]
    entries = zip(table.value.keys, table.value.values, strict=True)
    lines = [f'    "{key.value}": {ast.unparse(value)},\n' for key, value in entries if key.value in names]
    return f"TOOLS = {{\n{''.join(lines)}}}"


def _installed() -> dict[Symbol, str]:
    """What is taken from flowodds, where that is needed anyway. These names outlive an upgrade."""
    homes: dict[Any, str] = {
        Task: "flowodds",
        sandbox.Sandbox: "flowodds_search",
        load_winner: "flowodds_search",
        visible_part: "flowodds_search.graders",
        with_public_tests: "flowodds_search.graders",
    }
    failures = (FlowoddsError, InputError, errors.Outage, errors.Unanswered, errors.WorkflowFailure)
    homes |= {error: error.__module__ for error in (*failures, errors.SearchStopped)}
    return {_symbol(value): home for value, home in homes.items()}


def _symbol(definition: Any) -> Symbol:
    return Symbol(definition.__module__, definition.__name__)


def _imported_by(source: str) -> set[str]:
    """The packages outside the standard library."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.append(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names
