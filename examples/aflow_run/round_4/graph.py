import workspace.GSM8K.workflows.round_4.prompt as prompt_custom
import workspace.GSM8K.workflows.template.operator as operator
from scripts.async_llm import create_llm_instance


class Workflow:
    def __init__(self, name, llm_config, dataset):
        self.llm = create_llm_instance(llm_config)
        self.custom = operator.Custom(self.llm)
        self.programmer = operator.Programmer(self.llm)

    async def __call__(self, problem):
        draft = await self.custom(input=problem, instruction=prompt_custom.SOLVE_PROMPT)
        program = await self.programmer(problem=problem, analysis=draft["response"])
        final = await self.custom(
            input=f"Problem: {problem}\nDraft: {draft['response']}\nProgram output: {program['output']}",
            instruction=prompt_custom.RECONCILE_PROMPT,
        )
        return final["response"], self.llm.get_usage_summary()["total_cost"]
