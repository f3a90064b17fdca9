"""Classification, and questions with several right options."""

import itertools
import random

import pytest

from flowodds import Task, load_tasks
from flowodds.errors import InputError
from flowodds_search.graders import as_grader
from readers.builders import EXAMPLES

TEAMS = ["billing", "shipping", "account", "tech_support"]
PLANETS = ["Mars", "Venus", "Saturn", "Neptune"]


def tasks_with(answers, field="answer", **data):
    return [Task(f"Question {n}", data={field: answer, **data}) for n, answer in enumerate(answers)]


def credited(reply, answers, name, **data):
    tasks = tasks_with(2 * answers, **data)
    grader = as_grader(None, tasks)
    scores = [grader.score(reply, task, None) for task in tasks[: len(answers)]]
    assert grader.name == name and set(scores) <= {0, 1}
    return list(itertools.compress(answers, scores))


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("The category is billing.", "billing"),
        ("**BILLING**", "billing"),
        ("Tech Support", "tech_support"),
        ("tech-support team", "tech_support"),
        ("Accounts", "account"),
        ("<think>Category: account?</think>Billing", "billing"),
        ("Billing. The customer's account was charged for shipping.", "billing"),
        ("billing\n\nShipping is only mentioned in passing.", "billing"),
        ("Answer: billing\nShipping is only mentioned in passing.", "billing"),
        ("The category is billing, because the account was charged twice.", "billing"),
        ("I would classify this ticket as billing, since their account is overdrawn.", "billing"),
        ("Their account was charged for shipping twice, so billing.", "billing"),
        ("This is a billing issue that affects their account.", "billing"),
        ("Send it to **billing**, who can look at the account.", "billing"),
        ('{"reason": "a shipping fee", "category": "billing"}', "billing"),
        ('{"category": "billing", "reason": "shipping fee"}', "billing"),
        ("<category>billing</category> It is about a shipping fee.", "billing"),
        ("It is not shipping but billing.", "billing"),
        ("This isn't a shipping problem. Billing should handle it.", "billing"),
        ("Of billing, shipping, account and tech support, I pick account.", "account"),
        ("- billing: no charge\n- shipping: a late parcel\n\nTeam: shipping", "shipping"),
        ("The category is shipping. No, wait: the category is billing.", "billing"),
        ("billing, shipping, account, tech_support", None),
        ("billing shipping", None),
        ("1. Billing\n2. Shipping\n3. Account", None),
        ("Answer: billing or shipping", None),
        ("Category: billing/account", None),
        ("Not billing.", None),
        ("Customer support", None),
        ("accountant", None),
        ("", None),
    ],
)
def test_the_one_label_that_a_reply_gives(reply, label):
    assert credited(reply, TEAMS, "label") == [label] * bool(label)


@pytest.mark.parametrize(
    ("labels", "reply", "label"),
    [
        (["spam", "not_spam"], "This is not spam.", "not_spam"),
        (["spam", "not spam"], "It isn't spam.", "not spam"),
        (["toxic", "safe"], "non-toxic", None),
        (["positive", "very positive", "negative"], "Very positive!", "very positive"),
        (["refund", "refunds"], "refunds", "refunds"),
        (["Sci/Tech", "World"], "Sci/Tech", "Sci/Tech"),
        (["Food & Drink", "Travel"], "food and drink", "Food & Drink"),
        (["C", "C++", "C#"], "It is C++.", "C++"),
        (["Négatif", "Positif"], "negatif", "Négatif"),
        (["正面", "负面"], "这条评论是负面的。", "负面"),
        (["спам", "норма"], "Нормально", None),
        (["Paris, France", "Lyon, France"], "Paris, France", "Paris, France"),
        (["yes", "no", "maybe"], "Maybe, as there is no control group.", "maybe"),
        (["yes", "no", "maybe"], "No, the effect is small.", "no"),
        (["yes", "no"], "Yes, and there is no doubt.", "yes"),
        (["yes", "no"], "yes/no", None),
        (["yes", "no"], "No one can say.", None),
        ([True, False], "Yes.", True),
        ([True, False], "It is not true.", False),
        (["bug", "docs", "bug, docs"], "Labels: docs and bug", "bug, docs"),
        (["bug", "docs", "bug, docs"], "bug", "bug"),
        (["bug", "docs", "bug, docs"], "bug or docs", None),
    ],
)
def test_labels_that_overlap_or_are_spelled_another_way(labels, reply, label):
    assert credited(reply, labels, "label") == [label] * (label is not None)


def test_labels_are_detected_only_where_they_are_a_closed_set():
    def detected(answers, **options):
        return as_grader(None, tasks_with(answers, **options)).name

    assert as_grader(None, load_tasks(EXAMPLES / "tickets.csv")).name == "label"
    assert detected(["Billing", "billing ", "Account", "account"]) == "label"
    assert detected([*TEAMS[:3], "billing"], field="label") == "label"
    assert detected([*TEAMS[:3], "billing"]) == "f1"
    assert detected(["yes", "no"] * 3 + PLANETS) == "f1"
    assert detected(["We are sorry about that, and will put it right as soon as we can", "No"] * 5) == "f1"
    assert as_grader(None, tasks_with(PLANETS) * 3).name == "f1"


def test_grades_hold_only_for_the_same_labels():
    few, more = (as_grader(None, tasks_with(2 * labels)) for labels in (TEAMS[:2], TEAMS))
    assert few.terms != more.terms == as_grader(None, tasks_with(3 * TEAMS[::-1])).terms
    assert few.answer_format == "one of these labels: billing, shipping"


def test_a_column_of_classes_is_found_or_pointed_out():
    assert as_grader(None, tasks_with(TEAMS + TEAMS, field="Expected Category")).name == "label"
    with pytest.raises(InputError, match="if one of 'Category' holds the right answer, call it answer"):
        as_grader(None, tasks_with(TEAMS, field="Category"))
    with pytest.raises(InputError, match="its reference, 'answer', is empty"):
        as_grader(None, tasks_with([*TEAMS, " "]))


def test_a_stored_search_keeps_f1(tmp_path):
    journal, tasks = tmp_path / "journal.jsonl", tasks_with(2 * TEAMS)
    assert as_grader(None, tasks, journal).name == "label"
    journal.write_text(
        '{"format": "flowodds-journal", "version": 1}\n{"type": "search", "identity": {"grader": "f1"}}\n'
        '{"type": "result", "key": "k", "score": 0, "answer": "", "error": null, "usage": {}}\n'
    )
    assert [as_grader(name, tasks, journal).name for name in (None, "label")] == ["f1", "label"]


@pytest.mark.parametrize(
    ("reply", "picks"),
    [
        ("A, C", "A, C"),
        ("AC", "A, C"),
        ("c, a", "A, C"),
        ("Answer: (A) and (C). B is too hot.", "A, C"),
        ("Answer: A) Mars, C) Saturn", "A, C"),
        ("Answer:\nA. Mars\nC. Saturn\n\nVenus is too hot.", "A, C"),
        ("The correct answers are:\n- **A.** Mars\n- **C.** Saturn", "A, C"),
        ('{"answer": ["A", "C"]}', "A, C"),
        (r"\boxed{A,C}", "A, C"),
        ("答案\uff1aAC", "A, C"),
        ("Mars and Saturn.", "A, C"),
        ("A is correct. B is wrong. C is also correct.", "A, C"),
        ("Options A and C are correct, while Venus is hot.", "A, C"),
        ("A and C, not B", "A, C"),
        ("Answer: A", "A"),
        ("A, B, C", "A, B, C"),
        ("A or C", None),
        ("A, B, C, D", None),
        ("No idea.", None),
    ],
)
def test_all_the_options_that_a_reply_picks(reply, picks):
    references = ["A", "C", "A, C", "A, B, C"]
    assert credited(reply, references, "multichoice", options=PLANETS) == [picks] * bool(picks)


@pytest.mark.parametrize(
    "answers",
    [
        *(
            ["B", both]
            for both in ("A,C", "AC", "A; C", "A C", "a and c", "[A, C]", ["A", "C"], "['A', 'C']")
        ),
        ["Venus", "Mars|Saturn"],
        [[1], [0, 2]],
        ["1", "0, 2"],
        ["4", "1, 3"],
        [[0, 1, 0, 0], [1, 0, 1, 0]],
    ],
)
def test_references_to_several_options(answers):
    assert credited("A, C", answers, "multichoice", options=PLANETS) == answers[1:]
    assert not credited("A", answers, "multichoice", options=PLANETS)


def test_an_option_that_names_others_is_one_option():
    options = ["Mars", "Venus", "Mars and Venus"]
    assert credited("C", ["Mars", "Mars and Venus"], "choice", options=options) == ["Mars and Venus"]


def test_a_reference_beyond_the_options_is_reported():
    with pytest.raises(InputError, match="does not list the letters"):
        as_grader(None, tasks_with(["A, C", "B", "A, F"], options=PLANETS))


def test_no_reply_or_label_breaks_them():
    pieces = [*"AC_.,/-()[]*+'\"\n \\", " or ", "Answer:", "not ", "yes", r"\boxed{", "label: ", "**"]
    rng = random.Random(0)

    def noise():
        return "".join(rng.choices(pieces, k=rng.randrange(1, 12)))

    for _ in range(300):
        tasks = tasks_with([noise().strip() or "x", "A", "C"])
        assert as_grader("label", tasks).score(noise(), tasks[1], None) in (0, 1)
        assert as_grader("multichoice", tasks[1:]).score(noise(), tasks[1], None) in (0, 1)


@pytest.mark.parametrize("method", ["adaptflow", "raas"])
def test_a_search_that_began_with_f1_resumes_with_it(cli, task_file, tmp_path, method):
    task_file.write_text(
        "".join(f'{{"question": "Why {n}?", "label": "{TEAMS[n % 2]}"}}\n' for n in range(8))
    )
    options = ["--out", tmp_path / "out", "--max-calls", 12, "--no-scorer"]
    cli("search", method, options=[*options, "--grader", "f1"])
    resumed = cli("search", method, options=options).output
    assert "graded as f1" in resumed and "another search" not in resumed
