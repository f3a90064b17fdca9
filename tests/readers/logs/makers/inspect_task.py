"""Writes the Inspect logs of the folder above, with a scripted model. See README.md there."""

import re

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalLog, read_eval_log, write_eval_log
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import choice, includes, match
from inspect_ai.solver import generate, multiple_choice, prompt_template, self_critique, system_message

SUMS = [Sample(f"What is {n} plus {n}?", target=str(2 * n), id=n) for n in (2, 3, 4)]
OPTIONS = [
    Sample("Which is largest?", choices=["one", "three", "two"], target="B"),
    Sample("Which is largest?", choices=["nine", "five"], target="A"),
]
CHAT = [Sample([ChatMessageSystem(content="Be brief."), ChatMessageUser(content="Double 2.")], target="4")]


def reply(messages, tools, tool_choice, config):
    question = messages[-1].text
    if "4 plus 4" in question:
        raise ConnectionError("Connection refused")
    output = ModelOutput.from_content("scripted", "ANSWER: B" if "largest" in question else "4")
    output.usage = ModelUsage(input_tokens=12, output_tokens=1, total_tokens=13)
    return output


def run(file, samples, solver, scorer, **options):
    task = Task(samples, solver=solver, scorer=scorer, name=file.partition(".")[0], fail_on_error=False)
    (log,) = eval(task, model=get_model("mockllm/tiny-1b", custom_outputs=reply), log_dir="raw", **options)
    # Tracebacks name the folders of the machine.
    text = read_eval_log(log.location).model_dump_json()
    text = re.sub(r'"(traceback(?:_ansi)?)":"(?:[^"\\]|\\.)*"', r'"\1":""', text)
    write_eval_log(EvalLog.model_validate_json(text), f"out/{file}")


brief = system_message("Reply with the number alone.")
run("sums.eval", SUMS, [brief, generate()], [match(), includes()], epochs=2)
run("sums.json", SUMS, [prompt_template("{prompt}\nCheck it twice."), generate()], match())
run("options.eval", OPTIONS, multiple_choice(), choice())
run("chat.eval", CHAT, [generate(), self_critique()], match())
