from dataclasses import replace

import pytest
import torch

from flowodds.errors import ModelError
from flowodds.inference.folder import locate
from flowodds_training.examples import build_examples
from flowodds_training.fitting import fit
from flowodds_training.liveness import LEAST_EFFECT, dead_views, view_effects
from flowodds_training.storing import load_model, save_model
from training import synthetic


@pytest.fixture(scope="module")
def examples():
    return build_examples(synthetic.dataset(), synthetic.featurizer())


@pytest.mark.parametrize(
    ("weights", "dead"),
    [
        ("encoder.views.code.0.weight", "code view"),
        ("encoder.views.final.0.weight", "final view"),
        ("encoder.views.graph.prose.layers.0.conv.lin.weight", "node prompts"),
        ("task_encoder.0.weight", "tasks"),
    ],
)
def test_a_network_that_ignores_a_view_is_not_exported(examples, tmp_path, weights, dead):
    model = fit(examples, replace(synthetic.TINY, members=1))
    assert dead_views(model.network, examples.featurizer) == []
    with torch.no_grad():
        model.network.member(0).get_parameter(weights).mul_(1e-6)
    with pytest.raises(ModelError, match=f"ignores its {dead}:"):
        save_model(model, examples.featurizer, tmp_path / "model", "")
    assert not any(tmp_path.iterdir())


def test_coupled_decay_erases_views_and_the_standard_decay_does_not(examples):
    recipe = replace(
        synthetic.TINY, members=1, epochs=100, batch_size=12, views=("code", "prompt"), averaging=0.0
    )
    coupled = fit(examples, replace(recipe, decoupled_decay=False))
    assert dead_views(coupled.network, examples.featurizer)
    assert not dead_views(fit(examples, recipe).network, examples.featurizer)


def test_every_view_of_the_shipped_model_has_a_real_effect():
    model, featurizer = load_model(locate(None))
    effects = view_effects(model.network, featurizer)
    assert len(effects) == 8 and min(effects.values()) > 100 * LEAST_EFFECT, effects
