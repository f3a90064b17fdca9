import warnings
from collections import Counter

import dspy
import pytest
from dspy.utils import DummyLM

from flowodds import Workflow
from flowodds.errors import InputError
from flowodds.storage.identity import identify
from flowodds_search.integrations.conversion import UnreadWarning
from flowodds_search.integrations.dspy import to_workflow


class Solve(dspy.Signature):
    """Solve the problem."""

    question: str = dspy.InputField()
    answer: str = dspy.OutputField(desc="a number")


class Panel(dspy.Module):
    """Declared in another order than it runs in."""

    def __init__(self):
        self.judge = dspy.Predict("answers -> answer")
        self.solvers = [dspy.ChainOfThought(Solve), dspy.Predict(Solve)]

    def forward(self, question):
        answers = []
        for solver in self.solvers:
            answers.append(solver(question=question).answer)
        return self._decide(answers)

    def _decide(self, answers):
        return self.judge(answers=", ".join(answers))


class Reviewed(dspy.Module):
    def __init__(self, rounds=2):
        self.rounds = rounds
        self.panel = Panel()
        self.revise = dspy.Predict("answer -> revised")

    def forward(self, question):
        answer = self.panel(question=question).answer
        for _ in range(self.rounds):
            answer = self.revise(answer=answer).revised
        return dspy.Prediction(answer=answer)


class Sampled(dspy.Module):
    def __init__(self):
        self.solve, self.vote = dspy.Predict(Solve), dspy.Predict("answers -> answer")

    async def aforward(self, question):
        samples = [await self.solve.acall(question=question) for _ in range(3)]
        return await self.vote.acall(answers=str([sample.answer for sample in samples]))


class Unsure(dspy.Module):
    def __init__(self):
        self.solve, self.retry = dspy.Predict(Solve), dspy.Predict("answer -> better")
        self.other, self.hidden = dspy.Predict(Solve), dspy.Predict(Solve)

    @property
    def trap(self):
        raise AssertionError("the program was run")

    def forward(self, question):
        answer = self.solve(question=question + self.trap).answer
        while not answer:
            answer = self.retry(answer=answer).better
        if answer == "?":
            answer = self.other(question=answer).answer
        return getattr(self, answer)(question=answer)


def read(program, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnreadWarning)
        return to_workflow(program, **options)


@pytest.mark.filterwarnings("error::flowodds_search.integrations.conversion.UnreadWarning")
def test_edges_follow_the_data_through_lists_helpers_submodules_and_loops():
    workflow = to_workflow(Reviewed(), id="reviewed")
    assert workflow.edges == (
        ("panel.solvers[0].predict", "panel.judge"),
        ("panel.solvers[1]", "panel.judge"),
        ("panel.judge", "revise"),
        ("revise", "revise#2"),
    )
    first = workflow.nodes[0]
    assert first.operator == "ChainOfThought"
    assert first.prompt.startswith("Solve the problem.")
    assert "answer: a number" in first.prompt
    assert Workflow.from_dict(workflow.to_dict()) == workflow


@pytest.mark.parametrize("rounds", [0, 3])
def test_the_nodes_are_the_calls_that_a_real_run_makes(rounds):
    program = Reviewed(rounds)
    names = {id(predictor): name for name, predictor in program.named_predictors()}
    lm = DummyLM([{"plan": "Add.", "answer": "4"}, *[{"answer": "4"}] * 2, *[{"revised": "4"}] * rounds])
    with dspy.context(lm=lm, trace=[]):
        program(question="2 + 2?")
        called = [names[id(predictor)] for predictor, _, _ in dspy.settings.trace]
    assert [node.id.partition("#")[0] for node in to_workflow(program).nodes] == called


def test_async_comprehensions_fan_in():
    assert read(Sampled()).edges == (("solve", "vote"), ("solve#2", "vote"), ("solve#3", "vote"))


def test_compiled_parts_are_read_too():
    program = Reviewed()
    program.panel._compiled = True
    assert read(program).edges == read(Reviewed()).edges


def test_what_cannot_be_followed_is_said():
    program = Unsure()
    program.solve.demos = [dspy.Example(question="1 + 1?", answer="2")]
    with pytest.warns(UnreadWarning, match="where hidden is called"):
        workflow = to_workflow(program)
    assert workflow.edges == (("solve", "retry"), ("solve", "other"), ("retry", "other"))
    unread = "\n".join(workflow.extra["unread"])
    for expected in ("how often a loop repeats in Unsure.forward", "which branch", "demos of solve"):
        assert expected in unread


def test_a_program_without_source_is_chained():
    namespace = {}
    exec("def forward(self, question): return self.b(question=self.a(question=question).answer)", namespace)
    program = type("Typed", (dspy.Module,), {"forward": namespace["forward"]})()
    program.a, program.b = dspy.Predict(Solve), dspy.Predict(Solve)
    with pytest.warns(UnreadWarning, match="the source of Typed.forward"):
        assert to_workflow(program).edges == (("a", "b"),)


def test_library_modules_bring_their_tools_and_parts():
    def search(query: str) -> str:
        """Look something up."""
        return query

    agent = read(dspy.ReAct(Solve, tools=[search]))
    assert "search" in agent.nodes[0].tools
    assert "how often ReAct" in agent.extra["unread"][0]
    best = read(dspy.BestOfN(Panel(), N=3, reward_fn=lambda *arguments: 1.0, threshold=1.0))
    assert [target for _, target in best.edges] == ["module.judge"] * 2


def test_models_come_from_the_predictor_then_the_argument_then_the_settings():
    program = Panel()
    program.judge.lm = dspy.LM("openai/gpt-4o")
    with dspy.context(lm=dspy.LM("openai/gpt-4o-mini")):
        assert to_workflow(program).model == "gpt-4o-mini"
        workflow = to_workflow(program, model="llama")
    assert workflow.model == "llama"
    assert [node.model for node in workflow.nodes] == [None, None, "gpt-4o"]


@pytest.mark.parametrize(
    ("value", "message"), [(Panel, "expected a dspy.Module"), (dspy.Module(), "no predictors")]
)
def test_other_things_are_refused(value, message):
    with pytest.raises(InputError, match=message):
        to_workflow(value)


class Switchable(dspy.Module):
    def __init__(self, samples, review):
        self.samples, self.review = samples, review
        self.hint, self.solve, self.check = (dspy.Predict(Solve) for _ in range(3))

    def forward(self, question):
        hints = [self.hint(question=question) for _ in range(self.samples)]
        answer = self.solve(question=f"{question} {hints}")
        if self.review:
            return self.check(question=answer)
        return answer


def test_steps_that_the_settings_turn_off_are_left_out():
    workflow = to_workflow(Switchable(samples=0, review=False))
    assert ([node.id for node in workflow.nodes], workflow.extra["unread"]) == (["solve"], [])
    assert to_workflow(Switchable(samples=1, review=True)).edges == (("hint", "solve"), ("solve", "check"))


@pytest.mark.filterwarnings("ignore::flowodds_search.integrations.conversion.UnreadWarning")
def test_variants_that_differ_only_in_model_settings_or_demos_are_told_apart():
    def variant(model="openai/small", temperature=0.0, demo="2", key="sk-made-up", instructions="Judge."):
        program = Panel()
        program.set_lm(dspy.LM(model, temperature=temperature, api_key=key))
        program.judge.demos = [dspy.Example(answers="1, 2", answer=demo)]
        program.judge.signature = program.judge.signature.with_instructions(instructions)
        workflow = to_workflow(program)
        assert key not in str(workflow.to_dict())
        return identify(program), identify(workflow), workflow.id

    assert variant() == variant(key="sk-rotated")
    others = (
        variant("azure/small"),
        variant(temperature=1.0),
        variant(demo="1"),
        variant(instructions="Pick."),
    )
    for names in zip(variant(), *others, strict=True):
        assert len(set(names)) == 5


def test_running_a_program_does_not_change_its_identity():
    program = dspy.Predict(Solve)
    before = identify(program)
    with dspy.context(lm=DummyLM([{"answer": "2"}])):
        program(question="1 + 1?")
    assert identify(program) == before is not None


def most_common(answers):
    return Counter(answers).most_common(1)[0][0]


def sample(solver, question, count=2):
    return [solver(question=question).answer for _ in range(count)]


class Inherited(Panel):
    def __init__(self):
        super().__init__()
        self.solve, self.seen = dspy.Predict(Solve), []

    def forward(self, question):
        hint = f"""Consider:
{super().forward(question).answer}"""
        self.seen.append(hint)
        turn, answers = 0, []
        while turn < 1:
            answers += sample(self.solve, hint)
            turn += 1
        return dspy.Prediction(answer=most_common(answers))


def test_parents_free_functions_and_counted_loops_are_followed_and_nothing_is_changed():
    program = Inherited()
    workflow = read(program)
    assert workflow.edges[2:] == (("judge", "solve"), ("judge", "solve#2"))
    assert (workflow.extra["unread"], program.seen) == ([], [])


class Routed(dspy.Module):
    def __init__(self):
        self.route, self.many = dspy.Predict("question -> kind"), dspy.Predict(Solve)
        self.experts = {"sum": dspy.Predict(Solve), "other": dspy.Predict(Solve)}

    def forward(self, question):
        with dspy.context(lm=None):
            answer = self.experts[self.route(question=question).kind](question=question)
        return self.many.batch([dspy.Predict(Solve)(question=answer)])


def test_no_predictor_that_may_run_is_lost():
    program = Routed()
    workflow = read(program)
    assert {node.id for node in workflow.nodes} == {name for name, _ in program.named_predictors()}
    unread = "\n".join(workflow.extra["unread"])
    for expected in ("sets with dspy.context", "a Predict that is created", "where many is called"):
        assert expected in unread
