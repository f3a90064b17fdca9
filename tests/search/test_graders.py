import pytest

from flowodds import Task
from flowodds.errors import InputError
from flowodds_search.errors import SearchStopped
from flowodds_search.graders import GRADERS, as_grader, visible_part

DOUBLE = Task(
    'import math\n\ndef double(x):\n    """Twice x.\n    >>> double(1)\n    2\n    """\n',
    data={"entry_point": "double", "test": "def check(candidate):\n    assert candidate(21) == 42\n"},
)


@pytest.mark.parametrize(
    ("grader", "reference", "answer", "score"),
    [
        ("number", "1,250", "2 + 3 gives $1,250.00.", 1),
        ("number", 7, "**Answer:** 7 apples, out of 12", 1),
        ("number", 7, "The answer is 3 + 4 = 7.", 1),
        ("number", "some working\n#### -5", "-$5", 1),
        ("number", 5, "10-5", 1),
        ("number", -5, "5", 0),
        ("number", 0, "0", 1),
        ("number", 0, "no idea", 0),
        ("number", 0.75, r"\boxed{\frac{3}{4}}", 1),
        ("number", 123456789, "123456788", 0),
        ("number", 1, "1/0", 0),
        ("choice", "B", "A good guess. I think B is right", 1),
        ("choice", "(c)", "Answer: C) Vitamin D", 1),
        ("choice", "A", "a", 1),
        ("choice", "A", "A tricky one", 0),
        ("f1", "the red fox|a wolf", "Answer: Red fox.", 1),
        ("f1", ["red fox"], "red", 2 / 3),
        ("f1", "red", "", 0),
        ("math", r"so \boxed{\frac{1}{2}}.", r"\boxed{0.5}", 1),
        ("math", r"\boxed{\{1, 2\}}", r"first \boxed{3}, then \boxed{\{1,2\}}", 1),
        ("math", r"\boxed{\sqrt{2}}", r"\boxed{\sqrt{3}}", 0),
    ],
)
def test_answers(sandbox, grader, reference, answer, score):
    assert GRADERS[grader].score(answer, Task("?", data={"answer": reference}), sandbox) == pytest.approx(
        score
    )


@pytest.mark.parametrize(
    ("answer", "score"),
    [
        (
            "```python\ndef double(x):\n    return math.floor(2 * x)\n```\n"
            "Use it so:\n```\nprint(double(2), 'and so on, at much greater length')\n```",
            1,
        ),
        ("    return 2 * x", 1),
        ("def double(x):\n    return x + 1", 0),
        ("import sys\nsys.exit(0)", 0),
        ("", 0),
    ],
)
def test_code(sandbox, answer, score):
    assert GRADERS["code"].score(answer, DOUBLE, sandbox) == score


@pytest.mark.parametrize(
    "tests", [{"test": "def check():\n    assert f() == 1"}, {"test_list": ["assert f() == 1"]}]
)
def test_other_test_layouts_really_run(sandbox, tests):
    task = Task("Write f.", data=tests)
    assert [GRADERS["code"].score(f"def f(): return {n}", task, sandbox) for n in (1, 2)] == [1, 0]


def test_a_workflow_sees_neither_reference_nor_grading_tests():
    task = Task("?", data={**DOUBLE.data, "answer": 1, "public_tests": ["assert double(1) == 2"]})
    assert visible_part(task).data.keys() == {"entry_point", "public_tests"}


@pytest.mark.parametrize(
    ("data", "name"),
    [
        ({"answer": "12"}, "number"),
        ({"answer": "D"}, "choice"),
        ({"solution": r"\boxed{x}"}, "math"),
        ({"ref_text": "12"}, "f1"),
        ({"answer": "Paris"}, "f1"),
        (DOUBLE.data, "code"),
    ],
)
def test_detection(data, name):
    assert as_grader(None, [Task("?", data=data)]).name == name


def test_a_stray_reference_among_numbers_is_graded_as_mathematics():
    answers = [*range(20), "080 or 081"]
    assert as_grader(None, [Task("?", data={"answer": answer}) for answer in answers]).name == "math"


def test_a_task_that_cannot_be_graded_is_named():
    with pytest.raises(InputError, match=r"task 'q2'.*none of the fields"):
        as_grader(None, [Task("?", data={"answer": 1}), Task("!", id="q2")])


@pytest.mark.parametrize(
    "function", [lambda a, t: 1 / 0, lambda a, t: 7, lambda a, t: float("nan"), lambda a, t: None]
)
def test_a_bug_in_the_users_grader_is_no_score(sandbox, function):
    with pytest.raises(SearchStopped, match="the grader"):
        as_grader(function, []).score("1", Task("?"), sandbox)
