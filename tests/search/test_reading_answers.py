"""Answers and references as models and people write them."""

import random

import pytest

from flowodds import Task, load_tasks
from flowodds.errors import InputError
from flowodds_search.graders import GRADERS, as_grader, reference_text

PLANETS = ["Mars", "Venus", "Saturn", "Neptune"]


def grade(name, reply, text="?", sandbox=None, **data):
    task = Task(text, data=data)
    return as_grader(name, [task]).score(reply, task, sandbox)


def tasks_with(answers, **data):
    return [Task(f"Question {n}", data={"answer": answer, **data}) for n, answer in enumerate(answers)]


@pytest.mark.parametrize(
    ("reply", "right", "wrong"),
    [
        ("<think>The answer is 20? No.</think>\n18", 18, 20),
        ("Answer: 2,5", 2.5, 2),
        ("Die Antwort lautet 1.234,56 €.", 1234.56, 1.234),
        ("Réponse : 1\u202f200,5", 1200.5, 1),
        ("Answer: 0,125", 0.125, 125),
        ("Answer: 1.200.000", 1_200_000, 1.2),
        ("Answer: CHF 1'200", 1200, 1),
        ("Answer: ₹1,20,000", 120_000, 1.2),
        ("答案是18个。", 18, 8),
        ("\uff11\uff18", 18, 1),
        (r"\boxed{1\,200}", 1200, 1),
        (r"\boxed{\$1,\!200}", 1200, 200),
        (r"\boxed{2{,}5}", 2.5, 25),
        (r"$\boxed{-\dfrac{3}{4}}$", -0.75, 0.75),
        (r"\boxed{2\frac12}", 2.5, 2),
        (r"\boxed{12 \text{ cm}^2}", 12, 2),
        (r"\boxed{1.5 \times 10^{3}}", 1500, 1.5),
        ("about 6.02\u00d710²³ atoms", "6.02e23", 6.02),
        ("Answer: 2½", 2.5, 21),
        ("Answer: -2 1/2", -2.5, -1.5),
        ("Answer: \u22124", -4, 4),
        ("Answer:\n- 4", 4, -4),
        ("The floor covers 12 m².", 12, 2),
        ("It takes 3 moles of H2O", 3, 2),
        ("Answer: 25%", 0.25, 2.5),
        ("Answer: 25 %", 25, 2500),
        ("Answer: 0.25", "25%", "2.5%"),
        ("Answer: 0.25%", "0.25%", "25%"),
        ("Answer: $1.5 million", 1_500_000, 1500),
        ("Answer: 12000 m", "12 km", "12000 km"),
        ("Answer: 12", "12 km", "13 km"),
        ("Answer: 20", "20°C", "-20°C"),
        ("Answer: 5", "x = 5", "€6"),
        ("Answer: 0.0000001", 1e-7, 0),
        ("Answer: 12345678901234567891", 12345678901234567891, 12345678901234567890),
        ("She has twenty-one eggs.", 21, 1),
        ("Answer: two thousand three hundred and five", 2305, 2),
        ("Answer: 18 (since 3 * 6 = 18, and 20 - 18 = 2)", 18, 2),
        ("Answer: 18. That leaves 20 - 18 = 2.", 18, 2),
        ("Answer: 18\nThis answer is correct for all 3 cases.", 18, 3),
        ("The answer is 20. No, the answer is 18.", 18, 20),
        ("### Final Answer\n\nThe 2-hour show has room for **11** groups.\n\nChecked 3 times.", 11, 2),
        ("Answer: The age of all 5 (2 boys and 3 girls) is 84.", 84, 5),
        ("So she has 18 eggs after 3 days.", 18, 3),
        ("It is 18, not 20.", 18, 20),
        ("18\n\nExplanation: there are 3 rows of 6.", 18, 6),
        ("3 * 6\n#### 18", 18, 6),
        ("<answer>18</answer> with 2 checks", 18, 2),
        ('```json\n{"answer": 18, "confidence": 0.9}\n```', 18, 0.9),
        (r'{"answer": "\boxed{\frac{1}{2}}"}', 0.5, 1),
        (r"\boxed{18}, put in \boxed{} 1 time", 18, 1),
        ("**Answer:** She has 3 rows, so 18 eggs.", 18, 3),
        ("The answer is 3 times 6, which is 18.", 18, 3),
        ("Answer: She needs 3 boxes for the 24 eggs.", 3, 24),
        ("Answer:\n1. There are 3 rows of 6.\n2. So there are 18.", 18, 1),
        ("Answer: First, count the 6 in a row.\nThat makes 18.", 18, 6),
        ("Answer: First place gets 18.\nI checked 2 times.", 18, 2),
        ("Answer: 1. That is all.\nI checked 2 times.", 1, 2),
        ("To find the answer: multiply 3 by 6. That gives 18.", 18, 3),
        ("Answer: 1.25\nThe answer is rounded to 2 places.", 1.25, 2),
        ("Answer: 0.5 or 50%", 50, 5),
    ],
)
def test_numbers(reply, right, wrong):
    assert [grade("number", reply, "How many after 3 days?", answer=a) for a in (right, wrong)] == [1, 0]


@pytest.mark.parametrize("reply", ["Answer: 1 or 2", "No one knows.", "<think>It is 1", "1" * 5000, "0^-1"])
def test_no_number_is_given(reply):
    assert grade("number", reply, answer=1) == 0


@pytest.mark.parametrize("reference", ["2x", r"3\pi", "2 March", "12 Angry Men", "3:30", "1, 2", "5 i", True])
def test_not_a_number(reference):
    with pytest.raises(InputError, match="not a number"):
        grade("number", "1", answer=reference)


def test_the_set_shows_whether_a_comma_is_decimal(tmp_path):
    (tmp_path / "t.csv").write_text("question;answer\nHalf of 5?;2,5\nFive quarters?;1,250\n")
    tasks = load_tasks(tmp_path / "t.csv")
    german, english = as_grader(None, tasks), as_grader(None, tasks_with(["2.5", "1,250"]))
    assert german.name == "number"
    assert [german.score(reply, tasks[0], None) for reply in ("2.5", "2,5", "25")] == [1, 1, 0]
    assert [german.score(reply, tasks[1], None) for reply in ("1.25", "1,250", "1250")] == [1, 1, 0]
    assert [english.score(reply, tasks[1], None) for reply in ("1.25", "1250")] == [0, 1]
    assert german.terms != english.terms


@pytest.mark.parametrize(
    ("reply", "pick"),
    [
        ("Maybe the answer is C.\n</think>\nB", "B"),
        ("Answer: venus.", "B"),
        ("**Answer: (b)**", "B"),
        ("Answer: b. Venus", "B"),
        (r"$\boxed{\text{B}}$", "B"),
        ("答案\uff1a\uff22", "B"),
        ("我选B。", "B"),
        ("La respuesta correcta es B, no C.", "B"),
        ('{"why": "C is cold", "answer": "B"}', "B"),
        ("The correct answer is:\n\nB) Venus\n\nMars is colder.", "B"),
        ("Answer: **B**. Option C is too cold.", "B"),
        ("Answer: C, not B", "C"),
        ("The answer is not A. It is B.", "B"),
        ("B. Venus, which is hotter than Mars. Saturn comes next.", "B"),
        ("B is correct; C and D are cold.", "B"),
        ("Option B is the best. Mars has thin air.", "B"),
        ("The most likely planet is **Venus** (B). Mars has thin air.", "B"),
        ("Answer: B\n\nNote that the answer is different from A.", "B"),
        ("It is Venus rather than Mars.", "B"),
        ("A is wrong, and so is C. That leaves B", "B"),
        ("A. Mars: cold\nB. Venus: hot\nC. Saturn: cold\nD. Neptune: cold\n\nVenus wins.", "B"),
        ("A. Mars\nB. Venus\nC. Saturn\nD. Neptune", None),
        ("The answer is A because of its rust.", "A"),
        ("I think A fits.", "A"),
        ("Answer: A Mars", "A"),
        ("A Saturn ring looks red, so Saturn.", "C"),
        ("Answer: A planet such as Venus", "B"),
        ("Venus, at 460 °C", "B"),
        ("Answer: A or B", None),
        ("Answer: A, B", None),
        ("Answer: A/B", None),
        ("Answer: F", None),
        ("I don't know.", None),
    ],
)
def test_picks(reply, pick):
    right = [letter for letter in "ABCD" if grade("choice", reply, options=PLANETS, answer=letter)]
    assert right == ([pick] if pick else [])


@pytest.mark.parametrize(
    ("options", "reply", "pick"),
    [
        (["Vitamin D", "Vitamin A", "Iron", "Zinc"], "Answer: Vitamin D", 0),
        (["T cells", "Skin", "B cells"], "B cells", 2),
        (["red", "dark red", "blue"], "Answer: dark red", 1),
        (["1", "12", "1.5"], "Answer: 1.5", 2),
        (["B", "A", "O"], "Answer: A", 0),
        (["wrong", "not wrong"], "Answer: not wrong", 1),
        ([f"intent{n}" for n in range(30)], "Answer: AB", 27),
    ],
)
def test_options_that_look_like_letters_or_each_other(options, reply, pick):
    assert [n for n in range(len(options)) if grade("choice", reply, options=options, answer=n)] == [pick]


@pytest.mark.parametrize(
    "data",
    [
        {"options": PLANETS, "answer": "venus"},
        {"options": PLANETS, "answer": "B. Venus"},
        {"options": PLANETS, "answer": ["B"]},
        {"options": str(PLANETS), "Correct Answer": "1"},
        {"options": PLANETS, "answer_index": 1.0},
        {"choices": {"text": PLANETS, "label": ["1", "2", "3", "4"]}, "answerKey": "2"},
        {"option1": "Mars", "option2": "Venus", "answer": "2"},
        {"choice1": "Mars", "choice2": "Venus", "label": 1},
        {"选项": PLANETS, "答案": "B"},
        {"text": "Which?\n(A) Mars\n(B) Venus", "target": "(B)"},
    ],
)
def test_references_to_an_option(data):
    assert [grade(None, reply, **data) for reply in ("B", "Venus", "A")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("answers", "options", "letter"),
    [
        (["2", "0"], ["2", "4", "6"], "C"),
        ([2, 6], ["2", "4", "6"], "A"),
        ([2, 3], ["x", "y", "z"], "B"),
    ],
)
def test_the_set_shows_whether_a_number_is_an_index(answers, options, letter):
    tasks = tasks_with(answers, options=options)
    assert as_grader(None, tasks).score(letter, tasks[0], None) == 1
    assert reference_text(tasks[0], tasks).startswith(f"{letter}. ")


def test_an_index_beyond_the_options_is_reported_and_not_graded_as_a_number():
    with pytest.raises(InputError, match=r"index \(from 0\) of one of its 4 options"):
        as_grader(None, tasks_with([0, 1, 2, 4], options=PLANETS))


@pytest.mark.parametrize(
    ("data", "reply", "score"),
    [
        ({"answers": {"text": ["Oslo", "Christiania"], "answer_start": [3, 9]}}, "Christiania", 1),
        ({"answers": {"text": ["Oslo"], "answer_start": [3]}}, "3", 0),
        ({"answers": [{"text": "Oslo", "answer_start": 3}]}, "«Oslo»", 1),
        ({"answer": '{"value": "Oslo", "aliases": ["Christiania"]}'}, "Christiania", 1),
        ({"answer": "['Oslo' 'Christiania']"}, "Oslo", 1),
        ({"answer": "Oslo", "answer_aliases": ["Christiania"]}, "Christiania", 1),
        ({"answer": "[1, 2]"}, "1", 2 / 3),
        ({"Antwort": "Zürich"}, "Antwort: ZURICH", 1),
        ({"answer": "12"}, "12.0", 1),
        ({"answer": "two"}, "2", 1),
        ({"answer": "1,200 men"}, "1200 men", 1),
        ({"answer": "3.5 yards"}, "35 yards", 0),
        ({"answer": "-4"}, "4", 0),
        ({"answer": "3.7"}, "3.7 million", 1),
        ({"answer": "1600000"}, "1.6 million", 1),
        ({"answer": "1990-1995"}, "1990\u20131995", 1),
        ({"answer": "4 July"}, "July 4th", 1),
        ({"answer": "O'Neil"}, "O\u2019Neil", 1),
        ({"answer": "U.S."}, "the US", 1),
        ({"answer": "e-mail"}, "email", 1),
        ({"answer": "well-known"}, "well known", 1),
        ({"answer": "C++"}, "C", 0),
        ({"answer": "A"}, "the", 0),
        ({"answer": "+"}, "-", 0),
        ({"answer": "北京"}, "北京市。", 0.8),
        ({"answer": "काम"}, "कम", 0),
        ({"answer": True}, "Yes, it does.", 1),
        ({"answer": "no"}, "Yes, and there is no doubt.", 0),
    ],
)
def test_phrases(data, reply, score):
    assert grade("f1", reply, **data) == pytest.approx(score)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("Yes the sky is blue", True),
        ("The passage says so.\n\n**Yes**", True),
        ("Going by the 2 passages, no.", False),
        ("It is not true.", False),
        (r"\boxed{\text{Yes}}", True),
        ("No one can say.", None),
    ],
)
@pytest.mark.parametrize(
    ("field", "no", "yes"), [("answer", False, True), ("label", 0, 1), ("final_decision", "no", "yes")]
)
def test_yes_and_no(reply, said, field, no, yes):
    assert [grade(None, reply, **{field: truth}) == 1 for truth in (no, yes)] == [said is False, said is True]


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: ```python\ndef f():\n    return 1\n```",
        "**Answer:** ```\ndef f():\n    return 1\n```\nThat is all.",
        "1. Write it:\n   ```python\n   def f():\n       return 1\n   ```",
        "```python\ndef f(): return 1\n```\nTo use it:\n```python\nprint('It gives', f(), 'each time')\n```",
    ],
)
def test_the_solution_is_found_among_fences(sandbox, reply):
    assert grade(None, reply, sandbox=sandbox, test_list=["assert f() == 1"]) == 1


@pytest.mark.parametrize(
    ("reference", "reply", "score"),
    [
        (r"\dfrac{\pi}{2}", r"<think>\boxed{1}</think> Answer: \(\frac{\pi}{2}\).", 1),
        ("work\n#### 1,200", r"\boxed{1\,200}", 1),
        ("080", r"\boxed{80}", 1),
        (r"\left( 1, 2 \right)", "Final answer:\n\\[\n(1,2)\n\\]", 1),
        (r"so $\boxed 5$", "Answer: You need **5 workers** for the 3 rooms.", 1),
        (["3", "4"], r"\fbox{4}", 1),
        ("5", r"\boxed{-5}", 0),
    ],
)
def test_mathematics_that_needs_no_algebra(reference, reply, score):
    assert grade("math", reply, answer=reference) == score


@pytest.mark.parametrize(
    "tests",
    [
        {"test": "def test_f():\n    assert f() == 1"},
        {"tests": "['assert f() == 1']"},
        {"test": "if __name__ == '__main__':\n    assert f() == 1"},
        {"test": "def check(g):\n    assert g() == 1", "function_name": "f"},
        {"test_list": ["assert f() == one"], "test_setup_code": "one = 1"},
        {
            "test": "import unittest\nclass T(unittest.TestCase):\n    def test_f(self):\n"
            "        self.assertEqual(f(), 1)\nif __name__ == '__main__':\n    unittest.main()"
        },
    ],
)
def test_tests_that_are_only_defined_are_run(sandbox, tests):
    reply = "<think>```python\ndef f(): return 0\n```</think>\ndef f(): return {}"
    assert [grade(None, reply.format(n), sandbox=sandbox, **tests) for n in (1, 2)] == [1, 0]


def test_no_reply_breaks_a_grader():
    pieces = [*"019.,/^-%(){}$*\n AB=²½٣", "e9", " or ", "Answer:", r"\boxed{", r"\frac", '{"answer":', "one"]
    rng, task = random.Random(0), Task("?", data={"answer": 1, "options": ["1.", "(", "*", "A"]})
    for _ in range(700):
        reply = "".join(rng.choices(pieces, k=rng.randrange(14)))
        assert all(0 <= GRADERS[name].score(reply, task, None) <= 1 for name in ("number", "choice", "f1"))
