import gzip
import json
import shutil
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from flowodds import load, load_tasks
from flowodds.cli import main
from flowodds.errors import InputError
from flowodds.readers import Columns, load_dataset, save_dataset
from flowodds.readers.files.archives import Archive
from flowodds.readers.importing import import_runs
from flowodds.readers.logs import OUTAGE, UNSCORED
from flowodds.readers.prompting import match_key
from readers.builders import EXAMPLES, write, write_jsonl

LOGS = Path(__file__).parent / "logs"
BRIEF = "Reply with the number alone."
TWO, THREE = "What is 2 plus 2?", "What is 3 plus 3?"


def rows(dataset):
    """(prompt, task text, score) of each outcome."""
    return sorted(
        (dataset.workflows[o.workflow_id].nodes[0].prompt, dataset.tasks[o.task_id].text, o.score)
        for o in dataset.outcomes
    )


def edited(tmp_path, name, change):
    log = json.loads((LOGS / name).read_text())
    change(log)
    return write(tmp_path / name, json.dumps(log))


def members(name):
    with closing(Archive(LOGS / name)) as archive:
        for member in archive.sizes:
            with archive.open_text(member) as stream:
                yield member, stream.read()


def deflated(path, contents):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in contents:
            archive.writestr(name, text)
    return path


def test_an_inspect_archive_gives_prompt_model_repeats_and_measures():
    dataset, dropped = import_runs([LOGS / "sums.eval"])
    assert rows(dataset) == [(BRIEF, TWO, 1)] * 2 + [(BRIEF, THREE, 0)] * 2
    assert [workflow.model for workflow in dataset.workflows.values()] == ["tiny-1b"]
    assert [task.data["answer"] for task in dataset.tasks.values()] == ["4", "6"]
    assert all(o.extra["input_tokens"] == "12" and float(o.extra["seconds"]) > 0 for o in dataset.outcomes)
    assert dropped.counts == {("sample", OUTAGE): 2}


def test_deflate_reads_like_zstd_even_if_the_evaluation_never_finished(tmp_path):
    unfinished = (member for member in members("sums.eval") if member[0] != "header.json")
    assert load_dataset(deflated(tmp_path / "a.eval", unfinished)) == load_dataset(LOGS / "sums.eval")


def test_a_large_sample_is_streamed_and_a_damaged_one_spares_the_rest(tmp_path):
    contents = dict(members("sums.eval"))
    sample = json.loads(contents["samples/2_epoch_1.json"])
    contents["samples/2_epoch_1.json"] = json.dumps({**sample, "events": [{"text": "a" * 2_000_000}]})
    contents["samples/2_epoch_2.json"] = " " * 200_000 + contents["samples/2_epoch_2.json"]
    contents["samples/3_epoch_2.json"] = '{"id": 3, "inp'
    dataset, dropped = import_runs([deflated(tmp_path / "a.eval", contents.items())])
    assert [outcome.score for outcome in dataset.outcomes] == [1, 1, 0]
    assert "3_epoch_2.json: the JSON ends too early" in str(dropped.errors[0])


def test_damaged_archives_are_refused(tmp_path):
    whole = (LOGS / "sums.eval").read_bytes()
    with pytest.raises(InputError, match="cut short"):
        load_dataset(write(tmp_path / "a.eval", whole[:-200]))
    at = whole.index(b"samples/2_epoch_1.json") + 300
    with pytest.raises(InputError, match=r"2_epoch_1\.json: the member is damaged"):
        load_dataset(write(tmp_path / "a.eval", whole[:at] + bytes(20) + whole[at + 20 :]))


def test_options_belong_to_the_task_and_not_to_the_prompt():
    dataset = load_dataset(LOGS / "options.eval")
    (workflow,) = dataset.workflows.values()
    assert workflow.nodes[0].prompt.endswith("{letters}.\n\n{question}\n\n{choices}")
    assert [row[1:] for row in rows(dataset)] == [
        ("Which is largest?\n\nA. nine\nB. five", 0),
        ("Which is largest?\n\nA. one\nB. three\nC. two", 1),
    ]


def test_a_chat_input_and_a_critique():
    dataset = load_dataset(LOGS / "chat.eval")
    assert rows(dataset) == [("Be brief.", "Double 2.", 1)]
    assert [workflow.llm_calls for workflow in dataset.workflows.values()] == [(3, 3)]


@pytest.mark.parametrize(
    ("value", "metric", "score"),
    [("P", None, 0.5), ("N", None, 0), ("yes", None, 1), (True, None, 1), ({"a": 0, "b": 0.25}, "b", 0.25)],
)
def test_inspect_score_values(tmp_path, value, metric, score):
    path = edited(tmp_path, "sums.json", lambda log: log["samples"][0]["scores"]["match"].update(value=value))
    assert load_dataset(path, columns=Columns(score=metric)).outcomes[0].score == score


def test_inspect_attachments_costs_nan_and_overlong_prompts(tmp_path):
    def change(log):
        first, second, third = log["samples"]
        first.update(input="attachment://abc", attachments={"abc": TWO})
        first["model_usage"]["mockllm/tiny-1b"]["total_cost"] = 0.25
        first["model_usage"]["mockllm/grader"] = {"total_cost": 9}
        second["scores"]["match"]["value"] = float("nan")
        third["error"]["message"] = "400: the prompt is too long"

    dataset, dropped = import_runs([edited(tmp_path, "sums.json", change)])
    assert [row[1:] for row in rows(dataset)] == [(TWO, 1), ("What is 4 plus 4?", 0)]
    assert dataset.outcomes[0].cost == 0.25
    assert dropped.counts == {("sample", UNSCORED): 1}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda log: log.update(samples=None, status="error"), r"holds no samples \(status: error\)"),
        (lambda log: [s.pop("scores") for s in log["samples"]], "no sample was scored, and 1 of 3 ended"),
        (lambda log: log["eval"].pop("model"), "'model' is missing"),
        (lambda log: log["samples"][1].update(input=7), "sample 2: a field is not of the type"),
        (lambda log: log["samples"][1]["scores"]["match"].update(value=7), "sample 2: the scorer 'match'"),
    ],
)
def test_a_log_says_why_it_does_not_import(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"sums.json.*{cause}"):
        load_dataset(edited(tmp_path, "sums.json", change))


def test_logs_of_one_task_are_one_run_and_a_copy_counts_once(tmp_path):
    for name in ("sums.eval", "sums.json"):
        shutil.copy(LOGS / name, tmp_path)
    write(tmp_path / "again.json.gz", gzip.compress((LOGS / "sums.json").read_text().encode("utf-16")))
    dataset = load_dataset(tmp_path)
    assert list(dataset.runs) == ["inspect/sums"]
    assert (len(dataset.workflows), len(dataset.tasks), len(dataset.outcomes)) == (2, 2, 6)


def test_another_scorer_is_chosen_by_name():
    dataset = load_dataset(LOGS / "sums.eval", columns=Columns(score="includes"))
    assert dataset.runs["inspect/sums"].extra == {"grading": "includes"}
    with pytest.raises(InputError, match=r"no scorer is named 'f1' \(found: match, includes\)"):
        load_dataset(LOGS / "sums.eval", columns=Columns(score="f1"))


def test_promptfoo_keeps_failed_assertions_and_drops_errors():
    dataset, dropped = import_runs([LOGS / "promptfoo.json"])
    prompts = ("Check it twice. {{question}}", BRIEF)
    assert rows(dataset) == [(p, *pair) for p in prompts for pair in [(TWO, 1)] * 2 + [(THREE, 0)] * 2]
    assert {(outcome.cost, "seconds" in outcome.extra) for outcome in dataset.outcomes} == {(0.002, True)}
    assert sorted(task.data["answer"] for task in dataset.tasks.values()) == ["4", "6"]
    assert dropped.counts == {("sample", OUTAGE): 4}


def test_older_promptfoo_output_reads_the_same(tmp_path):
    def change(log):
        results = log["results"]["results"]
        for row in results:
            del row["failureReason"], row["promptIdx"], row["id"]
        log.clear()
        log.update(version=1, results=results)

    old = edited(tmp_path, "promptfoo.json", change)
    assert rows(load_dataset(old)) == rows(load_dataset(LOGS / "promptfoo.json"))
    assert len(load_dataset([old, LOGS / "promptfoo.json"]).runs) == 1
    assert len(load_dataset([old, EXAMPLES / "promptfoo_results.json"]).runs) == 2


def test_promptfoo_twin_providers_stay_apart_and_their_keys_stay_behind(tmp_path):
    def change(log):
        address = "https://llm.example/v1?key=secret"
        settings = [{"temperature": degrees, "apiKey": "secret"} for degrees in (0, 1)]
        log["config"]["providers"] = [{"id": address, "config": config} for config in settings]
        log["results"]["prompts"][1] = log["results"]["prompts"][0]
        for row in log["results"]["results"]:
            row["provider"], row["prompt"]["label"] = {"id": address}, "prompts/twice.txt: Check it"

    dataset = load_dataset(edited(tmp_path, "promptfoo.json", change))
    assert sorted(workflow.extra["temperature"] for workflow in dataset.workflows.values()) == [0, 1]
    assert all(id.startswith("twice@") for id in dataset.workflows)
    save_dataset(dataset, tmp_path / "out")
    assert not any("secret" in file.read_text() for file in (tmp_path / "out").iterdir())


def test_a_failed_grader_is_an_outage_and_a_cached_reply_has_no_latency(tmp_path):
    def change(log):
        for row in log["results"]["results"]:
            row["response"]["cached"] = True
            if row["failureReason"] == 1:
                row["gradingResult"]["componentResults"][0]["reason"] = "API error: 429 Too Many Requests"

    outcomes = load_dataset(edited(tmp_path, "promptfoo.json", change)).outcomes
    assert [(outcome.score, "seconds" in outcome.extra) for outcome in outcomes] == [(1, False)] * 4


def test_lm_eval_takes_one_filter_and_pairs_files_by_time(tmp_path):
    prompt = "Add the numbers.\nQ: {{question}}\nA:"
    expected = [("", "Which is smallest?\n\nA. three\nB. one", 1), (prompt, TWO, 1), (prompt, THREE, 0)]
    results, _, sums = sorted((LOGS / "lm_eval").iterdir())
    assert rows(load_dataset(results)) == rows(load_dataset(results.parent)) == expected
    assert rows(load_dataset(sums)) == expected[1:]
    assert [o.score for o in load_dataset(sums, columns=Columns(score="whole")).outcomes] == [0, 0]
    for file in (results, sums):
        shutil.copy(file, tmp_path)
        write(tmp_path / file.name.replace("_20", "_19"), file.read_text().replace("tiny-1b", "tiny-2b"))
    dataset = load_dataset(tmp_path)
    assert (len(dataset.runs), len(dataset.outcomes)) == (1, 4)
    assert sorted(workflow.model for workflow in dataset.workflows.values()) == ["tiny-1b", "tiny-2b"]
    with pytest.raises(InputError, match="--log_samples"):
        load_dataset(write(tmp_path / "alone" / results.name, results.read_text()))


@pytest.mark.parametrize("name", ["NUMBER", " number ", "number.", "\uff4eumber"])
def test_lm_eval_knows_a_filter_however_one_row_spells_it(tmp_path, name):
    *_, sums = sorted((LOGS / "lm_eval").iterdir())
    path = write(tmp_path / sums.name, sums.read_text().replace('"number"', f'"{name}"', 1))
    for columns in (Columns(), Columns(score="exact_match,Number")):
        assert [outcome.score for outcome in load_dataset(path, columns=columns).outcomes] == [1, 0]


def test_lm_eval_refuses_a_task_whose_text_is_null(tmp_path):
    *_, sums = sorted((LOGS / "lm_eval").iterdir())
    with pytest.raises(InputError, match="line 1: the task has no text"):
        load_dataset(write(tmp_path / sums.name, sums.read_text().replace(f'"{TWO}"', "null", 1)))


@pytest.mark.parametrize("question", [TWO.replace(" ", "\xa0"), f" {TWO}\n", f"[header] {TWO}"])
def test_lm_eval_finds_the_prompt_that_a_function_made(tmp_path, question):
    results, _, sums = sorted((LOGS / "lm_eval").iterdir())
    header, samples = json.loads(results.read_text()), list(map(json.loads, sums.read_text().splitlines()))
    header["configs"]["sums"]["doc_to_text"] = "def text(doc):\n    return frame(doc['question'])"
    samples[0]["doc"]["question"] = question
    write(tmp_path / results.name, json.dumps(header))
    # Only a rewritten question needs the samples after it.
    (workflow,) = load(write_jsonl(tmp_path / sums.name, samples if "[" in question else samples[:1]))
    assert workflow.nodes[0].prompt == "Add the numbers.\nQ: {{question}}\nA:"


@pytest.mark.parametrize("name", ["sums.eval", "promptfoo.json"])
def test_a_prompt_file_meets_the_same_prompt_in_a_log(tmp_path, name):
    (mine,) = load(write(tmp_path / "mine.txt", BRIEF + "\r\n"))
    keys = [match_key(workflow) for workflow in load(LOGS / name)]
    assert match_key(mine, "local/Tiny-1B") in keys
    assert match_key(mine, "tiny-2b") not in keys
    assert sorted(task.text for task in load_tasks(LOGS / name)) == [TWO, THREE]


def test_commands_take_logs_and_count_their_outages(tmp_path):
    log = str(EXAMPLES / "promptfoo_results.json")
    for arguments in (
        ["import", log, "--out", str(tmp_path / "data")],
        ["adapt", log, "--out", str(tmp_path / "scorer"), "--no-check"],
        ["replay", log, "--no-scorer", "--seeds", "1", "--budgets", "50"],
    ):
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
        assert f"Dropped 1 sample: {OUTAGE}" in result.output
    assert rows(load_dataset(tmp_path / "data")) == rows(load_dataset(log))
