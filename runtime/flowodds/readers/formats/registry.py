"""Every format. The first that claims a file or folder reads it."""

from flowodds.readers.formats import (
    dataset_folder,
    entries,
    inspect,
    journal,
    lm_eval,
    promptfoo,
    prompts,
    python,
    table,
)
from flowodds.readers.formats.aflow import outcomes as aflow

FORMATS = (
    aflow.FORMAT,
    journal.FORMAT,
    dataset_folder.FORMAT,
    python.FORMAT,
    inspect.FORMAT,
    promptfoo.FORMAT,
    lm_eval.FORMAT,
    table.FORMAT,
    prompts.FORMAT,
    entries.FORMAT,  # Last, as it takes any file that the user names.
)
