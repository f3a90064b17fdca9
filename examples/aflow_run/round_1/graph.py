import workspace.GSM8K.workflows.round_1.prompt as prompt_custom
import workspace.GSM8K.workflows.template.operator as operator
from scripts.async_llm import create_llm_instance


class Workflow:
    def __init__(self, name, llm_config, dataset):
        self.llm = create_llm_instance(llm_config)
        self.custom = operator.Custom(self.llm)

    async def __call__(self, problem):
        reply = await self.custom(input=problem, instruction="")
        return reply["response"], self.llm.get_usage_summary()["total_cost"]
