"""Descriptions that stand in for the task text of runs that record none."""

BENCHMARK_DESCRIPTIONS = {
    "arc": "Study a few pairs of input and output grids of coloured cells, work out the rule that turns one "
    "into the other, and write code that applies the rule to a new grid.",
    "drop": "Read a passage and answer a question about it that takes counting, comparing or arithmetic. "
    "Reply with a number, a date or a short span of the text.",
    "gpqa": "Answer a graduate-level multiple-choice question in physics, chemistry or biology. "
    "Reply with the letter of the right option: A, B, C or D.",
    "gsm8k": "Solve a school arithmetic word problem that takes several steps. Reply with the final number.",
    "hotpotqa": "Combine facts from several passages to answer a question. Reply with a short phrase.",
    "humaneval": "Complete a Python function from its signature and docstring so that it passes unit tests.",
    "math": "Solve a competition mathematics problem, and give the final answer in a box.",
    "mbpp": "Write a short Python function from a one-sentence description so that it passes unit tests.",
    "mgsm": "Solve a school arithmetic word problem written in one of many languages. "
    "Reply with the final number.",
    "mmlu": "Answer a multiple-choice exam question from the sciences, the humanities or a profession. "
    "Reply with the letter of the right option: A, B, C or D.",
}
UNKNOWN_BENCHMARK_DESCRIPTION = "Solve the task and reply with the final answer."
