"""Model inputs. Training and scoring both get them from `Featurizer` and `collate`."""

from flowodds.features.featurizer import Featurizer, WorkflowFeatures, collate

__all__ = ["Featurizer", "WorkflowFeatures", "collate"]
