"""What the optimizer is told."""

from __future__ import annotations

import json
from collections.abc import Sequence

from flowodds import Task
from flowodds_search.adaptflow.design import Design
from flowodds_search.graders import whole_task
from flowodds_search.llm.endpoint import Message

_BRIEF = """You design workflows of LLM agents. {description}
A workflow must answer with {answer_format}.

A workflow is Python code that defines one function, forward(self, taskInfo), which returns the answer.
These names need no import:
- Info(name, author, content, iteration_idx) is a named tuple. taskInfo is one, and its content is the task.
- LLMAgentBase(output_fields, agent_name, role="helpful assistant", temperature=0.5) makes an agent.
- agent(input_infos, instruction, iteration_idx=-1) makes one LLM call. It returns a list with one Info for \
each output field. Anything in input_infos that is not an Info is ignored, so never nest a list in it.
The code has no network, cannot start processes, and may make at most {calls} LLM calls on a task.

Reply with one JSON object that has the keys "thought" (your critique of what exists, and your idea), \
"name" and "code". For example:
{example}"""
_EXAMPLE = {
    "thought": "Solvers misread the question, so restate it first.",
    "name": "Restate, then solve",
    "code": "def forward(self, taskInfo):\n"
    "    facts = LLMAgentBase(['facts'], 'Reader')([taskInfo], 'List what is given and what is asked.')\n"
    "    steps, answer = LLMAgentBase(['steps', 'answer'], 'Solver')([taskInfo] + facts, 'Solve the task.')\n"
    "    return answer\n",
}
_ANGLES = (
    "Add one or two components to the best of them, or try a different design that is as simple.",
    "Keep the structure of the best of them, and improve its instructions or add one check.",
    "Try a design unlike any of them, and no more complex than the best.",
)
_MERGE_ANGLES = ("", " Lean towards the fewest calls.", " Lean towards checking the answer.")


def brief(description: str, answer_format: str, calls: int) -> Message:
    text = _BRIEF.format(
        description=description, answer_format=answer_format, calls=calls, example=json.dumps(_EXAMPLE)
    )
    return {"role": "system", "content": text}


def show(design: Design, score: str = "") -> str:
    return (
        f"### {design.name}{score and f' ({score})'}\n{design.thought}\n```python\n{design.code.strip()}\n```"
    )


def show_tasks(tasks: Sequence[Task]) -> str:
    return "\n\n".join(f"Task: {clip(whole_task(task).text)}" for task in tasks)


def clip(text: str, limit: int = 1500) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"


def user(*paragraphs: str) -> Message:
    return {"role": "user", "content": "\n\n".join(paragraphs)}


def improve(archive: Sequence[str], draft: int) -> Message:
    request = f"Write one new workflow that will score higher. {_ANGLES[draft % len(_ANGLES)]}"
    return user("These workflows have been tried on one group of tasks.", *archive, request)


def merge(winners: Sequence[str], draft: int) -> Message:
    request = (
        "Merge them into one workflow for all groups. Keep what earns its place, drop calls that "
        f"repeat each other, and make it little more complex than they are.{_MERGE_ANGLES[draft % 3]}"
    )
    return user(
        "Each of these workflows is the best for one group of tasks, and has its score on that group.",
        *winners,
        request,
    )


def reflect(failures: Sequence[tuple[str, str, str]]) -> Message:
    cases = [
        f"Task: {clip(task)}\nExpected: {clip(wanted)}\nProduced: {clip(got)}"
        for task, wanted, got in failures
    ]
    request = (
        'Explain the common cause under a further key, "reflection", and give a corrected workflow. '
        "It will be judged on other tasks, so do not build these answers into it."
    )
    return user("That workflow failed on these tasks.", *cases, request)


def describe_cluster(samples: Sequence[Task]) -> list[Message]:
    request = (
        'Without solving them, reply with one JSON object whose key "description" says in a few sentences '
        "what such tasks are about, which skills they take, and where a solver would slip."
    )
    system = {"role": "system", "content": "You design workflows of LLM agents, and first study their tasks."}
    return [system, user("These tasks come from one group.", show_tasks(samples), request)]


def specialise(shared: Design, samples: Sequence[Task], description: str = "") -> Message:
    tasks = ("It will now meet tasks like these.", show_tasks(samples))
    request = "Say what such tasks have in common, and fit the workflow's roles, wording or steps to them."
    if description:
        tasks = ("It will now meet tasks of this kind.", clip(description))
        request = "Fit the workflow's roles, wording or steps to such tasks."
    return user("This workflow is good in general.", show(shared), *tasks, request)


def repair(defects: str) -> Message:
    return user("That cannot be used as it is:", clip(defects), "Reply with the whole corrected JSON object.")
