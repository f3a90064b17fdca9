import pytest

from flowodds import Workflow
from flowodds.tracing.record import TASK
from tracing.sources import adas, aflow


def test_a_call_records_its_role_prompt_fields_and_inputs():
    workflow = adas("""
        thinking, answer = solver([taskInfo], 'Solve it.')
        judge = LLMAgentBase(['verdict'], 'Judge', role='strict marker', temperature=0.1, model='small-llm')
        return judge([answer], f'Mark {thinking.content} out of ten.')[0]
    """)
    node, call = workflow.nodes[1], workflow.trace.calls[1]
    assert (node.role, node.prompt, node.fields) == (
        "strict marker",
        "Mark {thinking} out of ten.",
        ("verdict",),
    )
    assert (node.model, node.line, call.temperature) == ("small-llm", 5, 0.1)
    assert call.inputs == ((0, "answer"), (0, "thinking"))
    assert workflow.trace.calls[0].inputs == (TASK,)
    assert workflow.edges == (("n0", "n1"),)
    assert workflow.trace.results[0].sources == ((1, "verdict"),)


def test_loops_comprehensions_helpers_and_unpacking_are_followed():
    workflow = adas("""
        def attempt(hint, *earlier):
            _, answer = solver([taskInfo, *earlier], 'Try {}.'.format(hint))
            return answer
        first, *others = [attempt(hint) for hint in ('algebra', 'guessing', 'a table')]
        for turn in range(2):
            first = attempt(f'again, turn {turn + 1}', first)
        return attempt('agreeing', first, others[-1])
    """)
    assert [node.prompt for node in workflow.nodes][2:5] == [
        "Try a table.",
        "Try again, turn 1.",
        "Try again, turn 2.",
    ]
    assert set(workflow.edges) == {("n0", "n3"), ("n3", "n4"), ("n4", "n5"), ("n2", "n5")}
    assert workflow.llm_calls == (6, 6)


def test_both_sides_of_a_branch_on_a_reply_are_traced():
    workflow = adas("""
        _, answer = solver([taskInfo], 'Solve.')
        if 'unsure' in answer.content.lower():
            return solver([taskInfo], 'Start over.')[1]
        return solver([answer], 'Tidy up.')[1]
    """)
    assert {node.prompt for node in workflow.nodes} == {"Solve.", "Start over.", "Tidy up."}
    assert workflow.llm_calls == (2, 2)
    assert sum(result.odds for result in workflow.trace.results) == pytest.approx(1)


def test_a_branch_on_a_constant_takes_one_side():
    workflow = adas("return solver([taskInfo], 'A')[1] if 2 > 1 else solver([taskInfo], 'B')[1]")
    assert [node.prompt for node in workflow.nodes] == ["A"]


@pytest.mark.parametrize("loop", ["for _ in range(4):", "turn = 0\n        while (turn := turn + 1) <= 4:"])
def test_a_retry_loop_gives_a_range_of_calls(loop):
    workflow = adas(f"""
        {loop}
            _, answer = solver([taskInfo], 'Solve.')
            if answer.content == 'done':
                break
        return answer
    """)
    assert workflow.llm_calls == (1, 4)


def test_independent_optional_calls_add_up():
    optional = "".join(f"if '{n}' in answer.content:\n    solver([answer], 'Extra {n}.')\n" for n in range(6))
    assert adas(f"_, answer = solver([taskInfo], 'Solve.')\n{optional}return answer").llm_calls == (1, 7)


def test_a_loop_that_only_a_reply_ends_is_left():
    workflow = adas("""
        while True:
            _, answer = solver([taskInfo], 'Solve.')
            if answer.content == 'done':
                return answer
    """)
    assert {result.form for result in workflow.trace.results} == {"reply"}
    assert not workflow.trace.hazards


@pytest.mark.parametrize(
    "choice",
    [
        "Counter(texts).most_common(1)[0][0]",
        "max(set(texts), key=texts.count)",
        "sorted(texts, key=len)[0]",
        "random.choice(texts)",
    ],
)
def test_a_choice_among_replies_depends_on_all_of_them(choice):
    workflow = adas(f"""
        from collections import Counter
        texts = [solver([taskInfo], 'Solve.')[1].content for _ in range(3)]
        return {choice}
    """)
    [result] = workflow.trace.results
    assert (result.form, set(result.sources)) == ("reply", {(index, "answer") for index in range(3)})


def test_inputs_that_are_not_messages_are_dropped():
    call = adas("""
        replies = solver([taskInfo], 'Solve.')
        return solver([taskInfo, replies, replies[1].content], 'Review.')[1]
    """).trace.calls[1]
    assert (call.inputs, call.dropped) == ((TASK,), ("list", "str"))


def test_arc_helpers_are_tools_and_cost_no_llm_call():
    workflow = adas("""
        _, code = solver([taskInfo], 'Write code.')
        feedback, right, wrong = self.run_examples_and_get_feedback(code)
        return self.get_test_output_from_code(solver([feedback], 'Mend it.')[1])
    """)
    assert workflow.edges == (("n0", "n1"), ("n1", "n2"))
    assert workflow.llm_calls == (2, 2)


def test_aflow_prompts_gather_and_operator_costs():
    workflow = aflow(
        """
        drafts = await asyncio.gather(*(self.custom(problem, prompt_custom.SOLVE) for _ in range(2)))
        best = await self.vote(solutions=[draft['response'] for draft in drafts], problem=problem)
        return (await self.programmer(problem=problem, analysis=best['response']))['output'], 0
        """,
        'VERB = "Work"\nSOLVE = VERB + " it out."',
    )
    assert [node.operator for node in workflow.nodes] == ["Custom", "Custom", "ScEnsemble", "Programmer"]
    assert workflow.nodes[0].prompt == "Work it out.\n{problem}"
    assert set(workflow.edges) == {("n0", "n2"), ("n1", "n2"), ("n2", "n3")}
    assert workflow.llm_calls == (4, 6)


def test_the_old_aflow_layout_uses_star_imports():
    source = """
from old.template.operator import *
from old.round_2.prompt import *

class SolveGraph:
    def __init__(self, name, llm_config, dataset):
        self.llm = None
        self.custom, self.format = Custom(self.llm), Format(self.llm)

    async def draft(self, problem):
        return await self.custom(input=problem, instruction=THINK)

    async def __call__(self, problem):
        return await self.format(problem=problem, solution=(await self.draft(problem))['response']), 0
"""
    workflow = Workflow.from_code(source, "THINK = 'Ponder.'")
    assert workflow.nodes[0].prompt.startswith("Ponder.")
    assert workflow.trace.results[0].form == "reply"


def test_an_except_block_is_a_branch():
    workflow = adas("""
        try:
            return int(solver([taskInfo], 'Solve.')[1].content)
        except ValueError:
            return solver([taskInfo], 'Digits only.')[1]
    """)
    assert "Digits only." in [node.prompt for node in workflow.nodes]
    assert workflow.llm_calls == (1, 2)


def test_python_312_fstrings_are_traced_on_any_version():
    workflow = adas("""
        notes = {'a': solver([taskInfo], 'Solve.')[1].content}
        return solver([taskInfo], f'Check {'\\n'.join([notes['a']])}.')[1]
    """)
    assert workflow.nodes[1].prompt == "Check {answer}."
    assert workflow.edges == (("n0", "n1"),)


def test_inheritance_defaults_and_task_groups():
    source = """
import asyncio

class Base:
    def __init__(self, name, llm_config, dataset):
        self.custom = operator.Custom(create_llm_instance(llm_config))

class Workflow(Base):
    def __init__(self, name, llm_config, dataset, drafts=3):
        super().__init__(name, llm_config, dataset)
        self.drafts = drafts

    async def __call__(self, problem, extra=0):
        async with asyncio.TaskGroup() as group:
            work = [group.create_task(self.custom(problem, 'Go.')) for _ in range(self.drafts + extra)]
        return work[0].result()['response'], 0
"""
    workflow = Workflow.from_code(source)
    assert workflow.llm_calls == (3, 3)
    assert workflow.trace.returned == {0}


def test_a_callable_helper_does_not_hide_forward():
    source = "class Wrap:\n    def __call__(self, x):\n        return x\n"
    source += adas("return Wrap()(solver([taskInfo], 'Solve.')[1])").code
    assert Workflow.from_code(source).llm_calls == (1, 1)
