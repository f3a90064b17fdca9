"""ADAS and AdaptFlow: a `forward(self, taskInfo)` function that builds `LLMAgentBase` agents."""

from __future__ import annotations

import re
from functools import lru_cache, partial
from typing import Any

from flowodds.tracing.calling import bind_arguments, call, resolve
from flowodds.tracing.containers import items_of
from flowodds.tracing.parsing import FunctionNode
from flowodds.tracing.path import Path
from flowodds.tracing.program import Program
from flowodds.tracing.record import TASK, Call, Source
from flowodds.tracing.scope import Scope
from flowodds.tracing.statements import run_block
from flowodds.tracing.strings import concatenate, to_text, wording
from flowodds.tracing.values import (
    Arguments,
    Function,
    Keywords,
    Message,
    Object,
    Pending,
    Text,
    Unknown,
    derived,
    distinct,
    sources_of,
    type_name,
)

NAME = "adas"
_FIELD_LENGTH = 80
_AGENT_PARAMETERS = ("output_fields", "agent_name", "role", "model", "temperature")
_QUERY_PARAMETERS = ("input_infos", "instruction", "iteration_idx")
_NUMBERS = (int, float)
_new_tuple = tuple.__new__  # a named tuple's own constructor takes twice as long
# Other frameworks have a `forward` too, so one of these must be there as well.
MARKS = re.compile(r"taskInfo|LLMAgentBase|get_json_response_from_gpt")
# The harness runs a candidate among its own globals. These are those of every benchmark and fork.
_HARNESS_NAMES = frozenset(
    {"argparse", "backoff", "collections", "copy", "json", "math", "np", "openai", "os", "pandas", "pickle"}
    | {"random", "re", "time", "ThreadPoolExecutor", "client", "namedtuple", "tqdm", "Union"}
    | {"random_id", "get_json_response_from_gpt", "get_json_response_from_gpt_reflect"}
    | {"AgentSystem", "args", "bootstrap_confidence_interval", "evaluate_forward_fn", "search", "evaluate"}
    | {"get_init_archive", "get_prompt", "get_reflexion_prompt", "eval_solution", "format_arc_data"}
    | {"get_all_examples", "score_mgsm", "drop_metric", "load_drop", "format_multichoice_question"}
    | {"load_questions", "list_to_string", "FORMAT_INST", "PRINT_LLM_DEBUG", "SEARCHING_MODE"}
)


def find_entry(program: Program) -> str | None:
    if not MARKS.search(program.code):
        return None
    functions = [node for node in program.tree.body if isinstance(node, FunctionNode)]
    if "forward" in [function.name for function in functions]:
        return "forward"
    # The harness takes a lone function under any name.
    return functions[0].name if len(functions) == 1 and len(functions[0].args.args) == 2 else None


def run(path: Path, program: Program, entry: str) -> Any:
    scope = Scope(_HARNESS.copy())
    scope.modules = _HARNESS_NAMES
    run_block(program.tree.body, scope, path)
    system = Object("self", _ARC_HELPERS.copy(), missing=_unknown_member)
    answer = call(path, scope.look_up(path, entry), [system, _TASK_INFO], {})
    if type(answer) is Pending:
        answer = resolve(answer)
    return answer.content if type(answer) is Message else answer


def _unknown_member(path: Path, name: str) -> Unknown:
    # The two names are ARC's, spelled as its harness does.
    if name not in ("examples", "test_iuput") and not name.startswith("__"):
        path.warn("undefined-name", f"self.{name} is not defined, unless your harness adds it")
    return Unknown(odds=0.9)


def _make_info(path: Path, arguments: Arguments, keywords: Keywords) -> Message:
    return Message(**bind_arguments("Info", Message._fields, 4, arguments, keywords))


def _describe_role(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
    role = bind_arguments("ROLE_DESC", ("role",), 1, arguments, keywords)["role"]
    return concatenate(path, ["You are a ", to_text(path, role), "."])


def _make_agent(path: Path, arguments: Arguments, keywords: Keywords) -> Object:
    settings = bind_arguments("LLMAgentBase", _AGENT_PARAMETERS, 2, arguments, keywords)
    settings["__call__"] = settings["query"] = Function("agent", partial(_query, settings))
    settings["__repr__"] = _AGENT_REPR
    path.namespaces.append(settings)
    return Object("agent", settings)


def _agent_name(path: Path, arguments: Arguments, keywords: Keywords) -> str:
    return wording(path, arguments[0].attributes["agent_name"])


def _query(settings: dict[str, Any], path: Path, arguments: Arguments, keywords: Keywords) -> list[Message]:
    given = bind_arguments("the agent", _QUERY_PARAMETERS, 2, arguments, keywords)
    inputs: list[Source] = []
    dropped = []
    for item in items_of(path, given["input_infos"]):
        if type(item) is Message:
            content = item.content
            inputs += content.sources if type(content) is Text else sources_of(path, content)
        elif type(item) is Unknown:
            inputs += item.sources
        else:
            dropped.append(type_name(item))
    instruction = given["instruction"]
    if type(instruction) is not str and isinstance(instruction := to_text(path, instruction), Text):
        inputs += instruction.sources
        instruction = instruction.template
    fields = _field_names(path, items_of(path, settings["output_fields"]))
    name = wording(path, settings["agent_name"])
    path.spend(len(inputs) // 4 + len(fields))
    role = wording(path, settings["role"]) if "role" in settings else ""
    call = Call("Agent", instruction, name, role, fields, distinct(inputs), tuple(dropped))
    if "model" in settings and type(settings["model"]) is str:
        call.model = settings["model"]
    if "temperature" in settings and isinstance(heat := settings["temperature"], _NUMBERS) and 0 <= heat <= 2:
        call.temperature = heat
    index, turn = path.record(call), given.get("iteration_idx", -1)
    messages = []
    for field in fields:
        messages.append(_new_tuple(Message, (field, name, _reply(index, field), turn)))
    return messages


@lru_cache(maxsize=2048)
def _reply(index: int, field: str) -> Text:
    """Paths and workflows can share these, as no value of this kind is ever changed."""
    return Text(f"{{{field}}}", ((index, field),), is_str=False)


def _field_names(path: Path, wanted: list[Any]) -> tuple[str, ...]:
    for field in wanted:
        if type(field) is not str or len(field) > _FIELD_LENGTH:
            path.guessed = True
            return distinct([wording(path, field)[:_FIELD_LENGTH] for field in wanted])
    return distinct(wanted)


def _run_examples(path: Path, arguments: Arguments, keywords: Keywords) -> tuple[Any, ...]:
    sources = sources_of(path, [arguments, keywords])
    tool = Call("RunExamples", fields=("feedback",), inputs=sources, tools=("python",), llm_calls=(0, 0))
    feedback = ((path.record(tool), "feedback"),)
    message = Message("feedback", "Code Evaluator", Text("{feedback}", feedback), -1)
    return message, Unknown(feedback, odds=0.3), Unknown(feedback, odds=0.8)


def _run_on_test(path: Path, arguments: Arguments, keywords: Keywords) -> Message:
    code = [*arguments, *keywords.values(), None][0]
    code = code.content if type(code) is Message else code
    output = code.edited("executed") if type(code) is Text else derived(path, code, "executed")
    return Message("answer", "Code Evaluator", output, -1)


_TASK_INFO = Message("task", "User", Text("{task}", (TASK,)), -1)
_AGENT_REPR = Function("__repr__", _agent_name, binds="method")
_HARNESS = {
    "Info": Function("Info", _make_info),
    "LLMAgentBase": Function("LLMAgentBase", _make_agent),
    "ROLE_DESC": Function("ROLE_DESC", _describe_role),
    "SYSTEM_MSG": Text("", ()),
    "CODE_INST": Text("{value}", ()),
    "__name__": "search",
}
_ARC_HELPERS = {
    "run_examples_and_get_feedback": Function("run_examples_and_get_feedback", _run_examples),
    "get_test_output_from_code": Function("get_test_output_from_code", _run_on_test),
}
