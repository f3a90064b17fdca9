import sys

import pytest

from flowodds import Workflow, check
from flowodds.errors import InputError, LimitError
from flowodds.mermaid import to_mermaid
from tracing.sources import AFLOW_BODY_LINE, adas, aflow


def found(workflow):
    return [(finding.severity, finding.code, finding.line) for finding in check(workflow)]


def test_sound_workflows_have_no_findings():
    assert found(adas("return solver([taskInfo], 'Solve.')[1]")) == []
    assert found(aflow("return (await self.custom(problem, prompt_custom.SOLVE))['response'], 0")) == []


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("return (", "syntax-error"),
        ("return critic([taskInfo], 'Solve.')", "undefined-name"),
        ("return solver([taskInfo])", "wrong-arguments"),
        ("return Info('answer', 'me', 'x')", "wrong-arguments"),
        ("return solver([taskInfo], 'Solve.').content", "list-as-message"),
        ("a, b, c = solver([taskInfo], 'Solve.')", "wrong-unpacking"),
        ("return solver([taskInfo], 'Solve.')[2]", "bad-index"),
        ("solver([taskInfo], 'Solve.')", "no-return"),
    ],
)
def test_adas_errors(body, code):
    assert found(adas(body)) == [("error", code, 3)]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("return await self.custom(problem, prompt_custom.MISSING), 0", "undefined-prompt"),
        ("return await self.custom(input=problem), 0", "wrong-arguments"),
        ("return await self.review(problem), 0", "no-attribute"),
        ("return (await self.programmer(problem))['answer'], 0", "wrong-key"),
        ("return self.custom(problem, '')['response'], 0", "wrong-type"),
        ("return await self.custom([problem], ''), 0", "wrong-type"),
        ("return await self.custom(problem, 'In boxed{}: {p}'.format(p=1)), 0", "bad-format"),
    ],
)
def test_aflow_errors(body, code):
    assert found(aflow(body)) == [("error", code, AFLOW_BODY_LINE)]


def test_a_defect_in_the_prompts_is_placed_there():
    [finding] = check(aflow("return 1, 0", "A = 'x'\nB = 'unclosed"))
    assert (finding.code, finding.part, finding.line) == ("syntax-error", "prompts", 2)


@pytest.mark.parametrize("source", ["", "x = 1", "just some words", "a\0b"])
def test_source_without_a_workflow_is_an_error(source):
    assert [finding.severity for finding in check(Workflow.from_code(source))] == ["error"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("return solver([taskInfo], 'Solve.')", "returns-list"),
        ("return solver([taskInfo], 'Solve.')[0]", "returns-reasoning"),
        ("return 'It is ' + solver([taskInfo], 'Solve.')[1].content", "returns-text"),
        ("solver([taskInfo], 'Solve.'); return '42'", "returns-constant"),
        ("return Info('answer', 'me', solver([taskInfo], 'Solve.')[1], 0)", "returns-nested"),
        ("return solver([], 'Solve.')[1]", "task-not-seen"),
        ("return solver([taskInfo, solver([taskInfo], 'Solve.')], 'Review.')[1]", "dropped-input"),
    ],
)
def test_warnings(body, code):
    assert found(adas(body)) == [("warning", code, 3)]


@pytest.mark.parametrize(
    "doubtful",
    [
        "if answer.content == 'x':\n    missing()",
        "try:\n    missing()\nexcept NameError:\n    pass",
        "for line in answer.content.split():\n    missing()",
        "exec('later = 1')\nlater",
        "import heapq\nheap = []\nheapq.heappush(heap, answer)\nheap[0]",
        "import contextlib\nwith contextlib.suppress(Exception):\n    missing()",
        "next(item.content for item in [answer, [answer]])",
        "a, b = answer.content.split(':')",
        "{'a%d' % 1: 0}['a1'] + {f'{1:02d}': 0}['01']",
        "if answer.content is not True:\n    missing()",
        "import enum\nclass Role(enum.Enum):\n    A = 'a'\nRole.A.value",
        "from dataclasses import dataclass\n@dataclass\nclass D:\n    text: str = None\nD('x').text.strip()",
        "def drafts():\n    yield answer\n[draft.content for draft in drafts()]",
        "(only,) = {answer.content, solver([taskInfo], 'Again.')[1].content}",
        "d = {}\nd.update({'a': 1}, b=2)\nd['b'], d.keys().isdisjoint('c')",
        "collections.OrderedDict(a=1).move_to_end('a')",
        "x = y = [1]\nx *= 2\ny[1]",
        "b'ab'[0] + 1j",
        "a = [[1]]\ncopy.deepcopy(a)[0].pop()\na[0][0]",
        "class A:\n    f = lambda self: 1\nA().f()",
        "class A:\n    def f(self): pass\nA.f(A())",
        "class A:\n    @classmethod\n    def make(cls): return cls()\nA().make()",
        "class A: pass\na = A()\na.__dict__.update(x=1)\na.x",
        "errors = (NameError,)\ntry:\n    missing\nexcept ValueError:\n    raise\nexcept errors:\n    pass",
        "import asyncio\nasync def f(): missing\nasyncio.run(asyncio.gather(f(), return_exceptions=True))",
        "kept = [x for x in (answer, answer) if random.random() < 0.5]\n(one,) = kept",
    ],
)
def test_what_may_succeed_is_never_an_error(doubtful):
    workflow = adas(f"_, answer = solver([taskInfo], 'Solve.')\n{doubtful}\nreturn answer")
    assert "error" not in [finding.severity for finding in check(workflow)]


@pytest.mark.parametrize(
    "valid",
    [
        "unused = (missing for _ in [1])",
        "unused = (1 / n for n in [0])",
        "unused = map(lambda n: 1 / n, [0])",
        "unused = filter(lambda n: n.missing, [0])",
        "list(zip([], map(lambda n: 1 / n, [0])))",
        "late = (later for _ in [1])\nlater = 1\nlist(late)",
        "try:\n    unused = (1 / n for n in [0])\nexcept ZeroDivisionError:\n    missing()",
        "items = [1]\nunused = (items.pop() for _ in [1])\nitems[0]",
        "once = (n for n in [1])\nlist(once)\n(only,) = [*once, 2]",
        "once = zip([1], [2])\nlist(once)\nfor _ in once:\n    1 / 0",
        "(only,) = (lambda once: list(once) + list(once))(n for n in [1])",
        "(lambda once: 1 in once and 1 in once and 1 / 0)(n for n in [1])",
        "d = {}\nkeys = d.keys()\nd['a'] = 1\nlist(keys)[0]",
        "d = {}\nviews = [d.items()]\nd['a'] = 1\n(only,) = views[0]",
        "def f(a, /, **rest):\n    return rest['a']\nf(1, a=2)",
        "def f(a=0, /, **rest):\n    return rest['a']\nf(a=2)",
    ],
)
def test_lazy_values_and_positional_only_names_are_no_errors(valid):
    exec(valid, {})  # Python itself vouches for the case
    test_what_may_succeed_is_never_an_error(valid)


@pytest.mark.parametrize(
    "broken",
    [
        "list(1 / n for n in [0])",
        "''.join(map(lambda n: 1 / n, [0]))",
        "for _ in (1 / n for n in [0]):\n    pass",
        "[*filter(lambda n: 1 / n, [0])]",
        "(only,) = map(lambda n: 1 / n, [0])",
        "sum(n for n in [1])\n1 / 0",
        "for _ in enumerate({'a': 1}.items()):\n    1 / 0",
    ],
)
def test_what_is_consumed_at_once_still_fails_for_certain(broken):
    workflow = adas(f"_, answer = solver([taskInfo], 'Solve.')\n{broken}\nreturn answer")
    assert [finding[:2] for finding in found(workflow)] == [("error", "crash")]


def test_a_defect_on_both_sides_of_a_branch_is_an_error():
    workflow = adas("""
        if solver([taskInfo], 'Solve.')[1].content == 'x':
            return first
        return second
    """)
    assert sorted(found(workflow)) == [("error", "undefined-name", 4), ("error", "undefined-name", 5)]


def test_a_defect_after_a_retry_loop_is_an_error():
    workflow = adas("""
        for _ in range(3):
            if solver([taskInfo], 'Solve.')[1].content == 'x':
                break
        return never_bound
    """)
    assert found(workflow) == [("error", "undefined-name", 6)]


def test_await_outside_an_async_function_is_an_error():
    assert found(adas("return await solver([taskInfo], 'Solve.')")) == [("error", "syntax-error", 3)]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python accepts the syntax")
@pytest.mark.parametrize("line", ["x = f'{'a'}'", "type Pair = tuple"])
def test_newer_syntax_is_a_warning(line):
    assert found(adas(f"{line}\nreturn solver([taskInfo], 'Solve.')[1]")) == [("warning", "newer-syntax", 3)]


def test_limits_name_the_candidate():
    with pytest.raises(LimitError, match=r"'big'.*1 MB"):
        Workflow.from_code("#" * 1_000_001, id="big")
    with pytest.raises(LimitError, match=r"'wide'.*1,024"):
        Workflow.from_dict({"id": "wide", "nodes": [{"id": n} for n in range(1025)]})
    with pytest.raises(InputError, match="edge 1: there is no node 'b'"):
        Workflow.from_dict({"nodes": [{"id": "a"}], "edges": [["a", "b"]]})


def test_records_keep_unknown_fields():
    record = {"id": "w", "nodes": [{"id": "a", "colour": "red"}], "edges": [["a", "a"]], "note": [1]}
    assert Workflow.from_dict(record).to_dict() == record


def test_mermaid_keeps_labels_as_text():
    hostile = '"] --> x; <script>\x1b'
    record = {"nodes": [{"id": "a", "role": hostile}, {"id": "b"}], "edges": [["a", "b"]]}
    drawing = to_mermaid(Workflow.from_dict(record))
    assert "n0 --> n1" in drawing
    assert not any(text in drawing for text in ("<script", "--> x", "\x1b"))
