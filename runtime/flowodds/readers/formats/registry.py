"""Every format. A new one is a module here that defines `FORMAT`, and a line below."""

from importlib import import_module

from flowodds.readers.source import Format

# The first that claims a file or folder reads it.
_MODULES = (
    "aflow.outcomes",
    "journal",
    "dataset_folder",
    "python",
    "inspect",
    "promptfoo",
    "lm_eval",
    "table",
    "prompts",
    "entries",  # Last, as it takes any file that the user names.
)
FORMATS: tuple[Format, ...] = tuple(import_module(f"{__package__}.{name}").FORMAT for name in _MODULES)
