"""Bytes to records: paths, text, JSON, tables and archives. Nothing here knows a format."""
