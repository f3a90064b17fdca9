def forward(self, taskInfo):
    solver = LLMAgentBase(["thinking", "answer"], "Solver")
    checker = LLMAgentBase(["thinking", "answer"], "Checker")
    thinking, draft = solver([taskInfo], "Reason in small steps, then give the number.")
    thinking, answer = checker([taskInfo, thinking, draft], check_instruction)
    return answer
