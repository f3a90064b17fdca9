"""The output folder: the winner in editable form, summary.json, held-out.jsonl and curve.png."""

from flowodds.storage.versions import SEARCH_SUMMARY
from flowodds_search.output.folder import JOURNAL, SUMMARY, read_manifest, write_output

VERSION = SEARCH_SUMMARY.version

__all__ = ["JOURNAL", "SUMMARY", "VERSION", "read_manifest", "write_output"]
