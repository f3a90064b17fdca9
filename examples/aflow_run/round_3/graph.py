import workspace.GSM8K.workflows.round_3.prompt as prompt_custom
import workspace.GSM8K.workflows.template.operator as operator
from scripts.async_llm import create_llm_instance


class Workflow:
    def __init__(self, name, llm_config, dataset):
        self.llm = create_llm_instance(llm_config)
        self.custom = operator.Custom(self.llm)
        self.vote = operator.ScEnsemble(self.llm)

    async def __call__(self, problem):
        attempts = []
        for _ in range(3):
            reply = await self.custom(input=problem, instruction=prompt_custom.SOLVE_PROMPT)
            attempts.append(reply["response"])
        chosen = await self.vote(solutions=attempts, problem=problem)
        return chosen["response"], self.llm.get_usage_summary()["total_cost"]
