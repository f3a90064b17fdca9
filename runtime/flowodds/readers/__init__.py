"""Read workflows, tasks and recorded outcomes from the files that people have."""

from flowodds.readers.columns import Columns
from flowodds.readers.formats.dataset_folder import save_dataset
from flowodds.readers.importing import load_dataset
from flowodds.readers.tasks import load_tasks
from flowodds.readers.workflows import iter_workflows, load

__all__ = ["Columns", "iter_workflows", "load", "load_dataset", "load_tasks", "save_dataset"]
