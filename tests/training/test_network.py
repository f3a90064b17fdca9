from dataclasses import replace

import pytest
import torch
from torch_geometric import nn as sparse

from flowodds.errors import InputError, ModelError
from flowodds.features import collate
from flowodds_training import exporting
from flowodds_training.network import Ensemble, Sizes, backbones
from flowodds_training.pretraining import contrastive_loss
from flowodds_training.recipe import BACKBONES, PRESETS
from training import synthetic

EDGES = torch.tensor([[0, 1, 2, 0, 3], [1, 2, 0, 3, 4]])
SIZES = Sizes(128, 128, 2)


def copy_weights(target, source, names):
    with torch.no_grad():
        for theirs, ours in names.items():
            weight = target.get_parameter(theirs)
            weight.copy_(source.get_parameter(ours).reshape(weight.shape))
    return target


def linear_names(**modules):
    return {
        f"{theirs}.{part}": f"{ours}.{part}"
        for theirs, ours in modules.items()
        for part in ("weight", "bias")
    }


@pytest.mark.parametrize("name", ["gcn", "gat", "gcn2", "transformer"])
def test_dense_layers_equal_torch_geometrics_sparse_ones(name):
    torch.manual_seed(0)
    nodes, initial = torch.randn(6, 8), torch.randn(6, 8)
    if name == "gcn":
        dense = backbones.GCN(8, 8)
        expected = copy_weights(sparse.GCNConv(8, 8), dense, {"lin.weight": "conv.lin.weight"})(nodes, EDGES)
    elif name == "gat":
        dense = backbones.GAT(8, 8, 2)
        names = {part: f"conv.{part}" for part in ("lin.weight", "att_src", "att_dst")}
        expected = copy_weights(sparse.GATConv(8, 4, 2), dense, names)(nodes, EDGES)
    elif name == "gcn2":
        dense, theirs = backbones.GCNII(8, 2), sparse.GCN2Conv(8, 0.1, 0.5, 2)
        theirs.weight1.data = dense.linear.weight.data.T
        expected = theirs(nodes, initial, EDGES)
    else:
        dense = backbones.GraphTransformer(8, 8, 2)
        names = linear_names(lin_query="query", lin_key="key", lin_value="value", lin_skip="skip")
        expected = copy_weights(sparse.TransformerConv(8, 4, 2), dense, names)(nodes, EDGES)
    adjacency = torch.zeros(1, 6, 6)
    adjacency[0, EDGES[1], EDGES[0]] = 1
    torch.testing.assert_close(dense(nodes[None], adjacency, initial[None])[0], expected, atol=1e-5, rtol=0)


def randomised(recipe):
    torch.manual_seed(0)
    network = Ensemble(SIZES, recipe)
    for tensor in network.state_dict().values():
        tensor += torch.randn_like(tensor) * 0.05
    return network.eval()


@pytest.mark.parametrize("backbone", [name for name in BACKBONES if name not in ("gcn", "mlp")])
def test_backbones_export_with_parity(backbone, tmp_path):
    """GCN is exported by the tests of the commands."""
    network = randomised(replace(synthetic.TINY, backbone=backbone, members=1, node_views=("prompts",)))
    assert exporting.export_graphs(network, synthetic.featurizer(), tmp_path) <= 1e-4
    network.member(0).from_workflow.bias.data += 0.01
    with pytest.raises(ModelError, match="ONNX differs from torch"):
        exporting.check_parity(network, synthetic.featurizer(), tmp_path)


@pytest.mark.parametrize("views", ["graph", "code", "prompt", "code,prompt", "final"])
def test_only_the_chosen_views_are_read(views):
    network = randomised(PRESETS["paper"].changed({"views": views, "width": 16}))
    workflow = synthetic.workflow("w", True, 2)
    arrays = collate(synthetic.featurizer().workflows([workflow], [workflow.trace]))
    inputs = {name: torch.from_numpy(array) for name, array in arrays.items()} | {"ability": torch.zeros(1)}
    for view, name in {
        "graph": "node_prompts",
        "code": "code",
        "prompt": "prompts",
        "final": "final_prompt",
    }.items():
        same = torch.equal(
            network.encode_workflows(inputs), network.encode_workflows(inputs | {name: -inputs[name]})
        )
        assert same == (view not in views)


def test_the_paper_preset_has_the_published_sizes():
    for settings, fused in (({}, 3 * 512), ({"project_views": False}, 1664)):
        member = Ensemble(Sizes(384, 768, 1), PRESETS["paper"].changed(settings)).member(0)
        assert member.fusion[0].in_features == fused
        assert member.encoder.views["graph"].cross_view.heads == 8


def test_the_contrastive_loss_rewards_matching_rows():
    rows = torch.eye(4)
    assert contrastive_loss(rows, rows) < 0.01 < 5 < contrastive_loss(rows, rows.roll(1, 0))


@pytest.mark.parametrize(
    "settings", [{"colour": "red"}, {"width": "wide"}, {"epochs": "0"}, {"views": "sound"}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        PRESETS["standard"].changed(settings)
