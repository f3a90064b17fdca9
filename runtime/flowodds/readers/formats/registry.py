"""Every format. The first that claims a file or folder reads it."""

from flowodds.readers.formats import dataset_folder, entries, journal, prompts, python
from flowodds.readers.formats.aflow import outcomes as aflow

FORMATS = (
    aflow.FORMAT,
    journal.FORMAT,
    dataset_folder.FORMAT,
    python.FORMAT,
    prompts.FORMAT,
    entries.FORMAT,  # Last, as it takes any file that the user names.
)
