def forward(self, taskInfo):
    solver = LLMAgentBase(["reasoning", "answer"], "Solver")
    reasoning, answer = solver([taskInfo], "Add the numbers, and CARRY each digit. Variant 506.")
    return answer
