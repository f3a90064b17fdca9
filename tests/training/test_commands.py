import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from flowodds import Scorer, Workflow
from flowodds.checks import UnreadableError
from flowodds.cli import main
from flowodds.inference.folder import locate
from flowodds.readers import save_dataset
from flowodds_training.examples import build_examples
from flowodds_training.storing import load_model
from training import synthetic

SMALL = [
    f"--set={setting}"
    for setting in ("width=8", "members=1", "epochs=15", "learning_rate=0.01", "screen_steps=50")
]


def run(*arguments, code=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    save_dataset(synthetic.dataset(), folder / "data")
    save_dataset(synthetic.dataset(reverse=True), folder / "reversed")
    return folder


@pytest.fixture(scope="module")
def small(folder):
    """Options for a small model over a random sentence-transformers model, so nothing is downloaded."""
    import torch
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    torch.manual_seed(0)
    tokenizer = synthetic.featurizer().text.words.tokenizer
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(max_position_embeddings=128, **sizes)).save_pretrained(folder / "bert")
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(folder / "bert")
    return [*SMALL, "--text-model", folder / "bert", "--cache", folder / "cache", "--set=static_dimension=8"]


def good_minus_bad(model):
    odds = Scorer.load(model).score(
        [synthetic.workflow("new", good, 2) for good in (True, False)], ["What is 2 + 2?"]
    )
    return (odds[0] - odds[1]).item()


def test_pretrain_train_and_export(folder, small):
    run("pretrain", folder / "data", "--out", folder / "encoder.safetensors", *small)
    train = [
        "train",
        folder / "data",
        "--preset=standard",
        "--encoder",
        folder / "encoder.safetensors",
        *small,
    ]
    assert "pretrained with backbone='gcn'" in run(
        *train, "--set=backbone=gat", "--out", folder / "x", code=1
    )
    run(*train, "--out", folder / "model")
    assert good_minus_bad(folder / "model") > 0.1

    model, featurizer = load_model(folder / "model")
    examples = build_examples(synthetic.dataset(), featurizer)
    run("export", folder / "model", "--out", folder / "again")
    odds = Scorer.load(folder / "again").score(examples.workflows, examples.tasks)
    expected = model.odds(examples, examples.pair_workflow, examples.pair_task)
    np.testing.assert_allclose(odds[examples.pair_workflow, examples.pair_task], expected, atol=1e-4)


def test_a_transformer_model_scores_without_torch(folder, small):
    options = [*small, "--set=static_dimension=0", "--set=epochs=1", "--code-model", folder / "bert"]
    run("train", folder / "data", "--preset=paper", *options, "--out", folder / "paper")
    program = """
import sys
from flowodds import Scorer, load
odds = Scorer.load(sys.argv[1]).score(load(sys.argv[2]), ["What is 2 + 2?"])
assert odds.std() > 0 and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, folder / "paper", folder / "data"], check=True)


def test_fine_tuning_the_shipped_model_learns_a_contrary_rule_and_says_so(folder):
    output = run("train", folder / "reversed", "--out", folder / "tuned")
    assert "Odds (fall in log loss): fine-tuning helped" in output
    assert "Ranking (rise in Spearman): fine-tuning helped" in output
    assert good_minus_bad(folder / "tuned") < 0 < good_minus_bad(None)


def test_source_that_cannot_be_read_is_named_and_left_out(folder, small):
    dataset = synthetic.dataset()
    id, count = dataset.outcomes[0].workflow_id, len(dataset.workflows)
    dataset.workflows[id] = Workflow.from_code("import crewai", id=id)
    save_dataset(dataset, folder / "crew")
    output = run("pretrain", folder / "crew", "--out", folder / "crew.safetensors", *small)
    assert "it uses CrewAI" in output and f"on {count - 1} workflows, leaving out 1" in output
    output = run("evaluate", folder / "crew", "--scorer", locate(None))
    assert f"({id}): cannot be read" in output and "Left out 1 workflow" in output
    with pytest.raises(UnreadableError):
        build_examples(dataset, synthetic.featurizer())


def test_train_never_writes_over_other_files(folder):
    assert "choose a new folder" in run("train", folder / "data", "--out", folder / "data", code=1)
    assert (folder / "data" / "outcomes.csv").is_file()


def test_evaluate_reports_figures_and_draws_plots(folder, small):
    output = run("evaluate", folder / "data", *small, "--label-shares=0.5,1", "--out", folder / "figures")
    assert all(name in output for name in ("held out by run", "task + workflow mean", "noise ceiling", "AUC"))
    [table] = json.loads((folder / "figures" / "figures.json").read_text())["by_label_share"]["1.0"]
    assert table["figures"]["pretrained"]["Spearman"]["value"] > 0.5
    assert table["figures"]["task mean"]["Spearman"]["value"] == 0
    assert {"calibration.png", "label-efficiency.png"} < {
        file.name for file in (folder / "figures").iterdir()
    }


def test_a_flora_folder_is_judged_on_its_own_test_split(folder, small):
    (flora := folder / "Math-AF").mkdir()
    for split, tasks in {"train": range(8), "val": (8, 9), "test": (10, 11, 12)}.items():
        rows = [
            {
                "nodes": {"0": "problem", "1": f"Solve it in style {workflow}."},
                "edge_index": [[0, 1]],
                "task": f"Task {task}",
                "label": (workflow + task) % 3 == 0,
                "workflow_id": workflow,
                "task_id": task,
            }
            for workflow in range(10)
            for task in tasks
        ]
        (flora / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    output = run("evaluate", flora, "--preset=single-graph", *small)
    assert all(text in output for text in ("held out by given", "30 graded pairs", "accuracy"))


def test_weights_that_do_not_fit_their_recipe_get_one_clear_line(tmp_path):
    shutil.copytree(locate(None), tmp_path / "model")
    manifest = json.loads((tmp_path / "model/manifest.json").read_text())
    manifest["recipe"]["members"] += 1
    (tmp_path / "model/manifest.json").write_text(json.dumps(manifest))
    assert "do not fit the recipe" in run("export", tmp_path / "model", "--out", tmp_path / "out", code=1)
