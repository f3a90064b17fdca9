"""Plain Python that calls an LLM client."""

from textwrap import dedent

import pytest

from flowodds import Scorer, Workflow, check

TASKS = ["What is 3 times 6?", "A train covers 120 km in 90 minutes. What is its speed in km/h?"]
OPENAI = "from openai import OpenAI\nclient = OpenAI()\n"
ASK = f"""{OPENAI}
def ask(prompt, model="gpt-4o-mini"):
    reply = client.chat.completions.create(model=model, messages=[{{"role": "user", "content": prompt}}])
    return reply.choices[0].message.content
"""


def program(source, head=""):
    return Workflow.from_code(head + dedent(source))


def calls(workflow):
    return [(node.prompt, node.model) for node in workflow.nodes]


ONE_CALL = {
    "chat": """
        import openai
        def anything(text):
            messages = [{"role": "system", "content": "Be exact."}, {"role": "user", "content": text}]
            return openai.chat.completions.create(model="m", messages=messages).choices[0].message.content
    """,
    "responses": """
        from openai import AsyncOpenAI
        async def go(question):
            async with AsyncOpenAI() as client:
                reply = await client.responses.create(model="m", instructions="Be exact.", input=question)
            return reply.output_text
    """,
    "anthropic": """
        import anthropic
        def answer(q):
            content = [{"type": "text", "text": q}]
            reply = anthropic.Anthropic().messages.create(
                model="m", max_tokens=9, system="Be exact.", messages=[{"role": "user", "content": content}])
            return "".join(block.text for block in reply.content if block.type == "text")
    """,
    "anthropic stream": """
        from anthropic import Anthropic
        def answer(q):
            options = dict(model="m", system="Be exact.", messages=[dict(role="user", content=q)])
            with Anthropic().messages.stream(**options) as stream:
                return stream.get_final_text()
    """,
    "litellm": """
        from litellm import acompletion as complete
        async def run(problem):
            reply = await complete("m", [{"role": "user", "content": f"Be exact.\\n{problem}"}])
            return reply["choices"][0]["message"]["content"]
    """,
    "litellm module": """
        import litellm, os
        MODEL = os.environ.get("MODEL", "m")
        solve = lambda q: litellm.completion(model=MODEL, messages=[{"content": "Be exact.\\n" + q}])
    """,
    "client as a parameter": """
        def solve(client, example, model="m"):
            prompt = "Be exact.\\n{question}".format(**example)
            return client.chat.completions.create(model=model, messages=[{"content": prompt}])
    """,
    "script": """
        import sys, openai
        reply = openai.responses.create(model="m", input=f"Be exact.\\n{sys.argv[1]}")
        print(reply.output_text)
    """,
    "script with an example": """
        import openai
        question = "What is 2 + 2?"
        print(openai.responses.create(model="m", instructions="Be exact.", input=question).output_text)
    """,
    "main with options": """
        import argparse, openai
        def solve(question, model):
            return openai.responses.create(model=model, instructions="Be exact.", input=question).output_text
        def main():
            parser = argparse.ArgumentParser()
            parser.add_argument("--model", default="m")
            args = parser.parse_args()
            for example in ["One?", "Two?"]:
                print(solve(example, args.model))
        if __name__ == "__main__":
            main()
    """,
    "dataset loop": """
        import openai
        def solve(row):
            return openai.responses.create(model="m", instructions="Be exact.", input=row.text).output_text
        def accuracy(dataset):
            return sum(solve(row) == row.answer for row in dataset) / len(dataset)
    """,
    "class": """
        import openai
        class Base:
            def __init__(self, model):
                self.model, self.client = model, openai.OpenAI()
        class Tutor(Base):
            RULE = "Be exact."
            def __init__(self):
                Base.__init__(self, "m")
            def __repr__(self):
                return "Tutor"
            @property
            def rule(self):
                return self.RULE
            def _ask(self, text):
                return self.client.responses.create(model=self.model, instructions=self.rule, input=text)
            def __call__(self, question):
                return self._ask(question).output_text
    """,
    "dataclass": """
        import asyncio, openai
        from dataclasses import dataclass, field
        @dataclass
        class Tutor:
            model: str
            rule: str = field(default="Be exact.")
            async def run(self, task):
                client = openai.AsyncOpenAI()
                return await client.responses.create(model=self.model, instructions=self.rule, input=task)
        if __name__ == "__main__":
            print(asyncio.run(Tutor("m").run("What is 2 + 2?")))
    """,
    "partial and template": """
        import functools, openai, string, textwrap
        from tenacity import retry
        request = functools.partial(openai.OpenAI().responses.create, model="m")
        PROMPT = string.Template(textwrap.dedent('''\\
            Be exact.
            $question'''))
        @retry
        def solve(question):
            return request(input=PROMPT.substitute(question=question)).output_text
    """,
    "script that sets up a helper": """
        import openai
        def chat(system, text):
            return openai.responses.create(model="m", instructions=system, input=text).output_text
        print(chat("Be exact.", input("? ")))
    """,
    "own decorator": """
        import functools, openai
        def asks(write):
            @functools.wraps(write)
            def wrapper(*given, **named):
                return openai.responses.create(model="m", input=write(*given, **named)).output_text
            return wrapper
        @asks
        def solve(question):
            return "Be %s.\\n%s" % ("exact", question)
    """,
    "graded by an LLM": """
        import openai
        def solve(question):
            return openai.responses.create(model="m", instructions="Be exact.", input=question).output_text
        def grade(answer, expected):
            return openai.responses.create(model="judge", input=f"Is {answer} {expected}?").output_text
        print(grade(solve("2 + 2?"), "4"))
    """,
    "in the shape of ADAS": """
        def forward(self, taskInfo):
            return client.responses.create(model="m", instructions="Be exact.", input=taskInfo.content)
    """,
    "with guards": """
        import openai, os, re
        if not os.getenv("KEY"):
            raise RuntimeError("no key")
        def solve(question):
            reply = openai.responses.create(model="m", instructions="Be exact.", input=question)
            if not (found := re.search("[0-9]+", reply.output_text)) or len(found[0]) > 9:
                raise ValueError("no number")
            return found[0]
    """,
    "key to fill in": """
        import openai, os
        API_KEY = "paste yours"
        assert os.getenv("HF_TOKEN", "none") != "none"
        if API_KEY == "paste yours":
            raise SystemExit("Set API_KEY")
        def solve(question):
            return openai.responses.create(model="m", instructions="Be exact.", input=question)
    """,
    "script that exits": """
        import openai, sys
        def main():
            if len(sys.argv) > 1:
                words = sys.argv[1]
            else:
                sys.exit("usage: ask WORDS")
            print(openai.responses.create(model="m", instructions="Be exact.", input=words))
        if __name__ == "__main__":
            raise SystemExit(main())
    """,
    "typed and grouped options": """
        import argparse, openai
        parser = argparse.ArgumentParser()
        parser.add_argument("--retries", type=int, default="0")
        parser.add_argument("--loose", dest="exact", action="store_false")
        parser.add_argument_group("LLM").add_argument("--model", default="m")
        args = parser.parse_args()
        rule = "Be exact." if args.exact else "Guess."
        for _ in range(args.retries + 1):
            print(openai.responses.create(model=args.model, instructions=rule, input=input()))
    """,
    "chat loop": """
        import openai
        history = [{"role": "system", "content": "Be exact."}]
        while (line := input("> ")) != "quit":
            history.append({"role": "user", "content": line})
            history.append(openai.chat.completions.create(model="m", messages=history).choices[0].message)
    """,
    "notebook with an example": """
        import openai
        def complete(prompt):
            return openai.responses.create(model="m", input=prompt).output_text
        EMAIL = "My mixer is broken."
        print(complete(f"Be exact.\\n{EMAIL}"))
    """,
    "subclass": """
        import openai
        class Agent:
            def run(self, task):
                return openai.responses.create(model=self.model, instructions=self.rule, input=task)
        class Tutor(Agent):
            model, rule = "m", "Be exact."
    """,
    "messages as dataclasses": """
        import dataclasses, openai, types
        SETTINGS = types.SimpleNamespace(model="m")
        @dataclasses.dataclass
        class Turn:
            role: str
            content: str
        def solve(question):
            turns = [dataclasses.asdict(t) for t in (Turn("system", "Be exact."), Turn("user", question))]
            return openai.chat.completions.create(model=SETTINGS.model, messages=turns)
    """,
    "streamed": """
        import openai
        def forward(self, question):
            text = ""
            messages = [{"role": "developer", "content": "Be exact."}, {"role": "user", "content": question}]
            for chunk in openai.chat.completions.create(model="m", messages=messages, stream=True):
                text += chunk.choices[0].delta.content or ""
            return text
    """,
}


@pytest.mark.parametrize("source", ONE_CALL.values(), ids=list(ONE_CALL))
def test_one_request_however_it_is_written(source):
    workflow = program(source)
    assert calls(workflow) == [("Be exact.\n{task}", "m")]
    assert (workflow.llm_calls, workflow.trace.returned, check(workflow)) == ((1, 1), {0}, [])


@pytest.mark.parametrize(
    "source",
    [
        """
        def solve(question):
            draft = ask("Solve: " + question)
            return ask(f"Check {draft} against {question}", model="gpt-4o")
        """,
        """
        def main():
            question = input()
            draft = ask("Solve: " + question)
            print(ask(f"Check {draft} against {question}", model="gpt-4o"))
        """,
        """
        def draft(question):
            return ask("Solve: " + question)
        def review(question, text):
            return ask(f"Check {text} against {question}", "gpt-4o")
        for question in ["One?", "Two?"]:
            print(review(question, draft(question)))
        """,
    ],
)
def test_dataflow_through_helpers(source):
    workflow = program(source, ASK)
    assert calls(workflow) == [("Solve: {task}", "gpt-4o-mini"), ("Check {reply} against {task}", "gpt-4o")]
    assert (workflow.edges, workflow.trace.returned, check(workflow)) == ((("n0", "n1"),), {1}, [])


@pytest.mark.parametrize(
    "samples",
    [
        "[ask(question) for _ in range(3)]",
        "await asyncio.gather(*(asyncio.to_thread(ask, question) for _ in range(3)))",
        "list(ThreadPoolExecutor(3).map(ask, [question] * 3))",
        "[f.result() for f in [ThreadPoolExecutor().submit(ask, question) for _ in range(3)]]",
    ],
)
def test_samples_feed_the_judge(samples):
    source = f"""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor
        async def solve(question):
            return ask("Pick one: " + " | ".join({samples}))
    """
    workflow = program(source, ASK)
    assert workflow.edges == (("n0", "n3"), ("n1", "n3"), ("n2", "n3"))
    assert (workflow.llm_calls, check(workflow)) == ((4, 4), [])


def test_a_conversation_carries_earlier_replies():
    source = """
        def solve(question):
            history = [{"role": "user", "content": question}]
            first = client.chat.completions.create(model="m", messages=history).choices[0].message
            history += [{"role": "assistant", "content": first.content}, {"role": "user", "content": "Sure?"}]
            return client.chat.completions.create(model="m", messages=history).choices[0].message.content
    """
    workflow = program(source, OPENAI)
    assert (workflow.nodes[1].prompt, workflow.edges) == ("{task}\nSure?", (("n0", "n1"),))


def test_a_tool_loop_is_scored_as_one_node_with_its_tools():
    source = """
        TOOLS = [{"type": "function", "function": {"name": "calculator"}}]
        def solve(question):
            history = [{"role": "user", "content": "Use the tool. " + question}]
            while True:
                reply = client.chat.completions.create(model="m", messages=history, tools=TOOLS)
                said = reply.choices[0].message
                if not said.tool_calls:
                    return said.content
                history += [said, {"role": "tool", "content": str(eval(said.tool_calls[0].arguments))}]
    """
    workflow = program(source, OPENAI)
    assert workflow.llm_calls[0] == 1 < workflow.llm_calls[1]
    [node] = workflow.as_scored(workflow.trace)[0].nodes
    assert (node.prompt, node.tools) == ("Use the tool.", ("calculator",))


def test_prompts_from_another_file():
    source = f"{ASK}\nfrom prompts import RULE\ndef solve(question):\n    return ask(RULE + question)"
    assert calls(Workflow.from_code(source, "RULE = 'Be exact. '")) == [("Be exact. {task}", "gpt-4o-mini")]
    assert [(f.severity, f.code) for f in check(Workflow.from_code(source))] == [("warning", "not-followed")]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def solve(question):\n    return ask(RULE + question)", ("error", "undefined-name")),
        (
            "def solve(question):\n    return ask('In boxed{}: {q}'.format(q=question))",
            ("error", "bad-format"),
        ),
        ("def solve(question):\n    return ask('Solve it.')", ("warning", "task-not-seen")),
        (
            "def solve(q):\n    return ask(q)\ndef other(q):\n    return ask(RULE)",
            ("warning", "not-followed"),
        ),
    ],
)
def test_findings(source, expected):
    assert [(finding.severity, finding.code) for finding in check(program(source, ASK))] == [expected]


def test_a_broken_demonstration_does_not_condemn_the_function():
    source = "def solve(question):\n    return ask(question)\nif __name__ == '__main__':\n    solve(missing)"
    assert check(program(source, ASK)) == []


def test_a_program_scores_as_its_graph_and_moves_with_prompt_and_model():
    def source(prompt, model):
        return program(f"def solve(question):\n    return ask({prompt!r} + ' ' + question, {model!r})", ASK)

    settings = [
        ("Work it out step by step.", "gpt-4o-mini"),
        ("Give only the number.", "gpt-4o-mini"),
        ("Work it out step by step.", "gpt-3.5-turbo"),
    ]
    graphs = [Workflow.from_dict({"nodes": [{"id": "a", "prompt": p, "model": m}]}) for p, m in settings]
    scorer = Scorer.load()
    scores = scorer.score([source(*setting) for setting in settings], TASKS).mean(axis=1)
    assert scores == pytest.approx(scorer.score(graphs, TASKS).mean(axis=1), abs=1e-5)
    assert abs(scores[0] - scores[1]) > 0.005
    assert 1 > scores[0] > scores[2] > 0


@pytest.mark.parametrize(
    "source",
    [
        "RULES = {'old': ''}\ndef add(name, rule):\n    RULES[name] = rule\n"
        "def solve(question):\n    return ask(RULES['new'] + question)",
        "def solve(question, **values):\n    return ask('{q} in {language}'.format(q=question, **values))",
        "READY = False\ndef solve(question):\n    assert READY\n    return ask(question)",
        "class Bot:\n    def __init__(self):\n        self.form = None\n"
        "    def load(self, form):\n        self.form = form\n"
        "    def solve(self, question):\n        return ask(self.form.format(question))",
    ],
)
def test_what_its_caller_sets_up_first_is_not_broken(source):
    assert [finding.code for finding in check(program(source, ASK))] == ["unreadable"]


@pytest.mark.parametrize(
    "source",
    [
        "RULE = None\ndef init(rule):\n    global RULE\n    RULE = rule\n"
        "def solve(question):\n    if RULE is None:\n        raise RuntimeError\n"
        "    return ask(RULE + question)",
        "def init(rule):\n    global RULE\n    RULE = rule\ndef solve(q):\n    return ask(RULE + q)",
        "def solve(q):\n    return ask(RULE + q)\nif __name__ == '__main__':\n    RULE = 'Be exact.'",
        "NOTES = []\ndef solve(question):\n    return ask(max(NOTES, key=len) + question)",
        "def solve(question, config={}):\n    return ask(config['rule'] + question)",
        "def solve(question, *, context=None):\n    if context is None:\n        raise ValueError\n"
        "    return ask(context + question)",
        "FORM = open('form.txt').read()\ndef solve(question):\n    return ask(FORM.format(q=question))",
    ],
)
def test_wording_that_its_user_supplies_is_unknown(source):
    workflow = program(source, ASK)
    assert [prompt for prompt, _ in calls(workflow)] == ["{value}{task}"]
    assert [(finding.severity, finding.code) for finding in check(workflow)] == [("warning", "not-followed")]


def test_a_defect_that_no_setting_mends_stays_an_error():
    source = "NOTES = []\ndef solve(question, context=None):\n    return ask('Try ' + 3 + question)"
    assert [(f.severity, f.code) for f in check(program(source, ASK))] == [("error", "wrong-type")]


def test_a_question_that_an_llm_wrote_is_a_reply():
    source = (
        "riddle = ask('Ask about ' + input())\nquestion = riddle.strip()\nprint(ask('Solve ' + question))"
    )
    workflow = program(source, ASK)
    assert (workflow.nodes[1].prompt, workflow.edges) == ("Solve {reply}", (("n0", "n1"),))


def test_threads_and_reduce_carry_replies():
    source = """
        import functools, threading
        def solve(question):
            drafts = []
            threading.Thread(target=lambda text: drafts.append(ask(text)), args=(question,)).start()
            return functools.reduce(lambda text, step: ask(step + text), ["Check ", "Trim "], drafts[0])
    """
    assert program(source, ASK).edges == (("n0", "n1"), ("n1", "n2"))


@pytest.mark.parametrize(
    "source",
    [
        "get_ipython().system('ls')\ndef solve(question):\n    display(ask('Go: ' + question))",
        "import click\n@click.command()\n@click.argument('text')\n@click.option('--tone')\n"
        "def main(text, tone):\n    print(ask('Go: ' + text))\nmain()",
        "from typing import TypedDict\nclass Turn(TypedDict):\n    role: str\n    content: str\n"
        "def solve(q):\n"
        "    return client.responses.create(model='m', input=[Turn(role='user', content='Go: ' + q)])",
    ],
)
def test_notebooks_commands_and_typed_messages(source):
    assert [prompt for prompt, _ in calls(program(source, ASK))] == ["Go: {task}"]


def test_a_framework_beside_the_client_is_mentioned():
    source = "import langchain_openai as lc\ndef solve(q):\n    return ask(lc.ChatOpenAI().invoke(q).content)"
    assert "LangChain" in check(program(source, ASK))[0].message


def test_a_tool_is_given_its_arguments_by_the_reply():
    source = "def tool(city):\n    return city\ndef solve(q):\n    return ask(tool(**eval(ask(q))))"
    workflow = program(source, ASK)
    assert (workflow.edges, check(workflow)) == ((("n0", "n1"),), [])


def test_a_list_in_a_prompt_keeps_its_items_apart():
    workflow = program("def solve(q):\n    return ask(f\"{['bill', 'bug']}: {q}\")", ASK)
    assert workflow.nodes[0].prompt == "[bill, bug]: {task}"


def test_a_refusal_says_where_tracing_stopped():
    [finding] = check(program("def solve(q, **more):\n    return ask(more['style'] + q)", ASK))
    assert "stopped at line 8: there is no key 'style'" in finding.message
