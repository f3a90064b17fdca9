"""flowodds inside other people's optimizers and frameworks.

Each of `optuna`, `gepa`, `dspy`, `aflow` and `langgraph` needs the extra of its own name, and imports its
host only when it is used.
"""
