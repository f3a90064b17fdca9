import numpy as np
import pytest

from flowodds import Scorer, load
from flowodds.inference.device import Device
from flowodds.inference.folder import load_featurizer
from released import FOLDER
from released.describing import stored

SCORES = stored("scores.json")


@pytest.fixture(scope="module")
def workflows():
    return load(FOLDER / "workflows.jsonl")


@pytest.mark.parametrize("llm", SCORES["by_default_llm"])
def test_the_model_folder_gives_the_same_predictions(workflows, llm):
    scorer = Scorer.load(FOLDER / "model", device="cpu")
    prediction = scorer.predict(workflows, SCORES["tasks"], model=llm or None)
    for name, expected in SCORES["by_default_llm"][llm].items():
        # Blanking the weakest input of this model moves its odds by 3e-4.
        np.testing.assert_allclose(getattr(prediction, name), expected, rtol=0, atol=1e-5, err_msg=name)
    np.testing.assert_allclose(scorer.embed_tasks(SCORES["tasks"]), SCORES["task_embeddings"], atol=1e-5)


def test_the_model_folder_gets_the_same_features(workflows):
    featurizer = load_featurizer(FOLDER / "model", Device("cpu", 1))
    features = featurizer.workflows(workflows, [workflow.trace for workflow in workflows])
    by_id = {workflow.id: found for workflow, found in zip(workflows, features, strict=True)}
    with np.load(FOLDER / "features.npz", allow_pickle=False) as arrays:
        for name, expected in arrays.items():
            id, _, field = name.partition("/")
            found = featurizer.tasks(SCORES["tasks"]) if name == "tasks" else getattr(by_id[id], field)
            assert np.shape(found) == expected.shape, name
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6, err_msg=name)
