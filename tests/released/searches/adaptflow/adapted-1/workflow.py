def forward(self, taskInfo):
    solver = LLMAgentBase(["reasoning", "answer"], "Solver")
    reasoning, answer = solver([taskInfo], "Add the numbers, and CARRY each digit. Variant 978.")
    return answer
