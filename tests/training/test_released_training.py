import numpy as np
import torch
from click.testing import CliRunner

from flowodds import Scorer, load
from flowodds.cli import main
from flowodds.readers import load_dataset, save_dataset
from flowodds_training.examples import build_examples
from flowodds_training.fitting import fit
from flowodds_training.pretraining import load_encoder_weights
from flowodds_training.recipe import PRESETS
from released import FOLDER
from released.describing import stored
from training import synthetic

SCORES = stored("scores.json")
ODDS = np.array(SCORES["by_default_llm"][""]["odds"])


def run(*arguments):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def odds(model):
    return Scorer.load(model).score(load(FOLDER / "workflows.jsonl"), SCORES["tasks"])


def test_the_model_folder_exports_to_the_same_scores(tmp_path):
    run("export", FOLDER / "model", "--out", tmp_path / "again")
    np.testing.assert_allclose(odds(tmp_path / "again"), ODDS, rtol=0, atol=1e-4)


def test_the_model_folder_can_be_fine_tuned(tmp_path):
    dataset = load_dataset(FOLDER / "dataset")
    dataset.outcomes = [outcome._replace(score=1 - outcome.score) for outcome in dataset.outcomes]
    save_dataset(dataset, tmp_path / "reversed")
    run("train", tmp_path / "reversed", "--from", FOLDER / "model", "--out", tmp_path / "tuned")
    # The first two workflows differ in their prompt, and the first used to be the better one.
    tuned = odds(tmp_path / "tuned")
    assert (tuned[0] - tuned[1]).mean() < (ODDS[0] - ODDS[1]).mean() - 0.05


def test_the_standard_preset_trains_from_the_pretrained_encoder():
    recipe = PRESETS["standard"].changed(
        {"members": 1, "epochs": 1, "learning_rate": 1e-9, "screen_steps": 0}
    )
    weights = load_encoder_weights(FOLDER / "encoder.safetensors", recipe)
    examples = build_examples(load_dataset(FOLDER / "dataset"), synthetic.featurizer())
    trained = fit(examples, recipe, encoder=weights).network.member(0).encoder.state_dict()
    assert weights
    for name, tensor in weights.items():
        torch.testing.assert_close(trained[name].cpu(), tensor, rtol=0, atol=2e-3, msg=name)
