"""The six workflows that every AdaptFlow search starts from."""

from flowodds_search.adaptflow.design import Design

_SEEDS = {
    "Chain of thought": (
        "Writing the steps out before answering avoids leaps.",
        """def forward(self, taskInfo):
    solver = LLMAgentBase(["reasoning", "answer"], "Solver")
    reasoning, answer = solver([taskInfo], "Work through the task one step at a time. " + form)
    return answer
""",
    ),
    "Critique and revise": (
        "A second reader finds mistakes that the author can then mend.",
        """def forward(self, taskInfo):
    solver = LLMAgentBase(["reasoning", "answer"], "Solver")
    reviewer = LLMAgentBase(["objections", "verdict"], "Reviewer", role="sceptical reviewer")
    reasoning, answer = solver([taskInfo], "Work through the task one step at a time. " + form, 0)
    for attempt in range(2):
        objections, verdict = reviewer(
            [taskInfo, reasoning, answer],
            "Look for mistakes in this solution. Give the verdict ACCEPT or REJECT.",
            attempt,
        )
        if "ACCEPT" in str(verdict.content).upper():
            break
        reasoning, answer = solver(
            [taskInfo, reasoning, answer, objections],
            "Solve the task again, dealing with each objection. " + form,
            attempt + 1,
        )
    return answer
""",
    ),
    "Debate": (
        "Solvers with different habits correct each other before a chair decides.",
        """def forward(self, taskInfo):
    roles = ["careful analyst", "practical problem solver", "teacher who checks every step"]
    panel = [LLMAgentBase(["reasoning", "answer"], role, role=role, temperature=0.8) for role in roles]
    openings = []
    for member in panel:
        openings += member([taskInfo], "Solve the task in your own way. " + form, 0)
    closings = []
    for member in panel:
        closings += member([taskInfo] + openings, "Weigh the solutions, then update yours. " + form, 1)
    chair = LLMAgentBase(["reasoning", "answer"], "Chair", temperature=0.1)
    reasoning, answer = chair([taskInfo] + closings, "Decide which argument holds. " + form)
    return answer
""",
    ),
    "Principles first": (
        "Naming the relevant rules first keeps the solution on the right track.",
        """def forward(self, taskInfo):
    theorist = LLMAgentBase(["principles"], "Theorist")
    principles = theorist([taskInfo], "Without solving the task, list the ideas and rules that it turns on.")
    solver = LLMAgentBase(["reasoning", "answer"], "Solver")
    reasoning, answer = solver([taskInfo] + principles, "Apply these principles step by step. " + form)
    return answer
""",
    ),
    "Diverse attempts": (
        "Different routes rarely share a mistake, so a judge can tell which is right.",
        """def forward(self, taskInfo):
    explorer = LLMAgentBase(["reasoning", "answer"], "Explorer", temperature=0.9)
    attempts = []
    for attempt in range(3):
        attempts += explorer(
            [taskInfo] + attempts, "Solve the task by a route that no earlier attempt took. " + form, attempt
        )
    judge = LLMAgentBase(["reasoning", "answer"], "Judge", temperature=0.1)
    reasoning, answer = judge([taskInfo] + attempts, "Compare the attempts and settle on one result. " + form)
    return answer
""",
    ),
    "Expert routing": (
        "A task is best solved in the voice of the right specialist.",
        """def forward(self, taskInfo):
    experts = ["mathematician", "software engineer", "research librarian", "generalist"]
    router = LLMAgentBase(["expert"], "Router")
    choice = router([taskInfo], "Name the one expert best suited to this task: " + ", ".join(experts))[0]
    role = "generalist"
    for expert in experts:
        if expert in str(choice.content).lower():
            role = expert
    solver = LLMAgentBase(["reasoning", "answer"], "Expert", role=role)
    reasoning, answer = solver([taskInfo], "Work through the task one step at a time. " + form)
    return answer
""",
    ),
}
# The fewest and the most executor calls that the six take together on one task.
SEED_CALLS = (18, 21)


def seed_designs(answer_format: str) -> list[Design]:
    wording = f"Give as the answer only {answer_format}."
    return [
        Design(name, thought, code.replace("\n", f"\n    form = {wording!r}\n", 1))
        for name, (thought, code) in _SEEDS.items()
    ]
