"""AFlow's forks, templates, and the globals of ADAS's harness."""

import pickle
from textwrap import dedent

import pytest

from flowodds import Scorer, Workflow, check
from tracing.sources import adas

BASE = "class Operator:\n    def __init__(self, llm):\n        self.llm = llm\n"


def graph(build, ask, key="['response']", *, module="runs.template.operator", operators="", cost=", 0"):
    source = f"""
        import {module} as operator
        class Workflow:
            def __init__(self, name, llm_config, dataset):
                self.llm = create_llm_instance(llm_config)
                self.step = operator.{build}
            async def __call__(self, problem):
                return (await self.step({ask})){key}{cost}
    """
    return Workflow.from_code(dedent(source), operators=operators)


def template(name, parameters, body, head=""):
    method = f"    async def __call__(self, {parameters}):\n        {body}\n"
    return f"{head}\n{BASE}class {name}(Operator):\n{method}"


def found(workflow):
    return [(finding.severity, finding.code) for finding in check(workflow)]


PLAN = template("Plan", "problem, *, depth=1", "return {'steps': await self.llm(problem)}")
MODEL = "class PlanOp(BaseModel):\n    steps: str\n    risks: list"
DUMPS = "reply = await self._fill_node(PlanOp, problem)\n        return reply"


@pytest.mark.parametrize(
    ("build", "ask", "key", "operators", "error"),
    [
        ("Plan(self.llm)", "problem, depth=2", "['steps']", PLAN, None),
        ("Plan()", "problem", "['steps']", PLAN, "wrong-arguments"),
        ("Plan(self.llm)", "problem, width=2", "['steps']", PLAN, "wrong-arguments"),
        ("Plan(self.llm)", "", "['steps']", PLAN, "wrong-arguments"),
        ("Plan(self.llm)", "problem", "['response']", PLAN, "wrong-key"),
        ("Review(self.llm)", "problem, ''", "['feedback']", PLAN, "undefined-operator"),
        ("Review(self.llm)", "problem", "['x']", f"from op_prompt import *\n{PLAN}", "undefined-operator"),
        ("Review(self.llm)", "problem", "['x']", f"from library import Review\n{PLAN}", None),
        ("Review(self.llm)", "problem", "['x']", f"from library import *\n{PLAN}", None),
        ("Alias(self.llm)", "problem", "['x']", f"{PLAN}\nAlias = Plan", None),
        ("Plan()", "problem", "['steps']", PLAN.replace("self, llm", "self, llm=None"), None),
        ("Plan()", "problem", "['steps']", PLAN.replace("Plan(Operator)", "Plan(Elsewhere)"), None),
        ("Plan(self.llm)", "problem, 3", "['steps']", template("Plan", "*a", "return dict(steps=a)"), None),
        ("Plan(self.llm)", "problem", "['risks'].pop()", template("Plan", "problem", DUMPS, MODEL), None),
        ("Plan(self.llm)", "problem", "['answer']", template("Plan", "problem", DUMPS, MODEL), "wrong-key"),
        ("Plan(self.llm)", "problem", "['answer']", template("Plan", "problem", DUMPS), None),
        ("Custom(self.llm)", "problem", "['text']", template("Custom", "q", "return {'text': q}"), None),
        (
            "Custom(self.llm)",
            "problem",
            ".strip()",
            template("Custom", "q", "return await self.llm(q)"),
            None,
        ),
        ("Custom(self.llm)", "problem, ''", "['response']", "def broken(", None),
        ("Custom()", "problem, ''", "['response']", "", "wrong-arguments"),
    ],
)
def test_the_template_decides(build, ask, key, operators, error):
    assert found(graph(build, ask, key, operators=operators)) == ([("error", error)] if error else [])


@pytest.mark.parametrize("change", ["reply['late'] = 1", "reply.update(late=1)", "extend(reply)"])
def test_keys_that_are_added_later_count(change):
    operators = template("Plan", "problem", f"reply = {{'steps': 1}}\n        {change}\n        return reply")
    assert found(graph("Plan(self.llm)", "problem", "['late']", operators=operators)) == []


@pytest.mark.parametrize(
    ("module", "build", "ask", "key", "cost", "expected"),
    [
        (
            "evoagentx.workflow.operators",
            "Test(self.llm)",
            "problem, '', 'f', benchmark=0",
            "['solution']",
            "",
            [],
        ),
        ("evoagentx.workflow.operators", "QAScEnsemble(self.llm)", "[problem]", "['response']", "", []),
        ("evoagentx.workflow.operators", "Test(self.llm)", "problem, '', 'f'", "", "", ["wrong-arguments"]),
        (
            "ScoreFlow.scripts.MATH.operator",
            "Review(self.llm, 0)",
            "pre_solution=problem",
            ".strip()",
            "",
            [],
        ),
        (
            "ScoreFlow.scripts.MATH.operator",
            "Custom(self.llm, 0)",
            "problem",
            "['response']",
            "",
            ["wrong-type"],
        ),
        (
            "maas.train.template.operator",
            "Generate(self.llm)",
            "problem, instruction=''",
            "['x']",
            ", 0, 0",
            [],
        ),
        ("mine.operators", "Custom()", "text=problem", "['reply']", ", 0", []),
        (
            "runs.template.operator",
            "Custom(self.llm)",
            "problem, ''",
            "['response']",
            "",
            ["no-cost-returned"],
        ),
    ],
)
def test_forks_with_a_library(module, build, ask, key, cost, expected):
    assert [code for _, code in found(graph(build, ask, key, module=module, cost=cost))] == expected


@pytest.mark.parametrize(
    ("module", "extra", "severity"),
    [
        ("runs.template.operator", "tone", "warning"),
        ("workspace.MATH.workflows.template.operator", "role", "warning"),
        ("workspace.MATH.workflows.template.operator", "tone", "error"),
    ],
)
def test_an_extra_argument_without_the_template(module, extra, severity):
    workflow = graph("Custom(self.llm)", f"problem, '', {extra}='tutor'", module=module)
    assert found(workflow) == [(severity, "wrong-arguments")]


def test_scoreflow_operators_see_the_problem_that_they_were_built_with():
    source = """
        import ScoreFlow.scripts.GSM8K.operator as operator
        class Workflow:
            def __init__(self, config, problem):
                self.ask = operator.Custom(config, problem)
            async def run_workflow(self):
                return await self.ask(instruction="Add up.")
    """
    workflow = Workflow.from_code(dedent(source))
    assert ([node.prompt for node in workflow.nodes], found(workflow)) == (["Add up.\n{problem}"], [])


def test_the_template_travels_with_the_workflow_and_is_not_mixed_up_in_a_cache():
    sound, broken = (
        graph("Plan(self.llm)", "problem", "['steps']", operators=text)
        for text in (PLAN, PLAN.replace("steps", "plan"))
    )
    for copy in (Workflow.from_dict(broken.to_dict()), pickle.loads(pickle.dumps(broken))):
        assert found(copy) == [("error", "wrong-key")]
    assert sound.key == broken.key
    odds = Scorer.load().score([sound, broken], ["What is 3 times 6?"])
    assert odds[0, 0] > odds[1, 0] == 0


@pytest.mark.parametrize(
    "wording",
    [
        "FORMAT_INST(['answer'])",
        "SYSTEM_MSG + CODE_INST",
        "format_arc_data(self.examples)[0]",
        "str(args.model)",
    ],
)
def test_adas_code_may_use_the_globals_of_its_harness(wording):
    assert found(adas(f"return solver([taskInfo], 'Solve. ' + {wording})[1]")) == []


def test_a_role_description_is_part_of_the_prompt():
    assert adas("return solver([taskInfo], ROLE_DESC('tutor'))[1]").nodes[0].prompt == "You are a tutor."
