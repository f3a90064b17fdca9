"""Graders turn an answer into a score in [0, 1]. Each has a file here, and a line in `registry.GRADERS`."""

from flowodds_search.graders.base import Grader, task_field
from flowodds_search.graders.code import run_tests
from flowodds_search.graders.f1 import token_f1
from flowodds_search.graders.judge import judge_grader
from flowodds_search.graders.references import REFERENCE_FIELDS, reference
from flowodds_search.graders.registry import GRADERS, as_grader, detect_grader
from flowodds_search.graders.views import (
    is_hidden_field,
    reference_text,
    unused_fields,
    visible_part,
    whole_task,
    with_public_tests,
)

__all__ = [
    "GRADERS",
    "REFERENCE_FIELDS",
    "Grader",
    "as_grader",
    "detect_grader",
    "is_hidden_field",
    "judge_grader",
    "reference",
    "reference_text",
    "run_tests",
    "task_field",
    "token_f1",
    "unused_fields",
    "visible_part",
    "whole_task",
    "with_public_tests",
]
