"""Model inputs. Training and scoring both get them from a `Featurizer` and `collate`."""

from flowodds.features.arrays import WorkflowFeatures, collate
from flowodds.features.featurizer import Featurizer
from flowodds.features.version1 import FeaturizerV1

FEATURIZERS = {featurizer.version: featurizer for featurizer in (FeaturizerV1, Featurizer)}

__all__ = ["FEATURIZERS", "Featurizer", "WorkflowFeatures", "collate"]
