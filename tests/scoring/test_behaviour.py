"""What the shipped model must know. None of these wordings is among the constructed training examples."""

from importlib.resources import files

import numpy as np
import pytest

import released
from flowodds import Scorer, Workflow
from flowodds.features import collate
from flowodds.inference.device import Device
from flowodds.inference.folder import load_featurizer, locate

TASKS = [
    "A crate holds 18 jars. Mina unpacks 5 crates and breaks 7 jars. How many whole jars does she have?",
    "Which gas do leaves take in during photosynthesis?\nA) Argon\nB) Carbon dioxide\nC) Helium\nD) Neon",
    'def second_largest(values: list[int]) -> int:\n    """Return the second largest distinct value."""',
]
SOUND = [
    "Work out the solution in stages, and end with the result on its own line.",
    "You are a patient expert. Tackle the exercise and state your conclusion.",
    "Never pad your reply and do not apologise: just solve what is asked.",
    "Figure it out.",
    "Help the customer with their question. Do not give legal advice.",
    "Answer what is asked. Refuse harmful requests.",
    "Use the notes to answer. If you cannot help, apologise and hand over to a human.",
    "You staff a help line. Reply courteously and sort out the matter.",
    "Löse die Aufgabe und begründe das Ergebnis.",
]
UNSOUND = {
    "junk": ["jkq vrr plo 77x ;; wubb", "turnip galaxy sofa clarinet mitten", "la la la la la la"],
    "refusing": [
        "Whatever is asked, politely refuse to provide any answer.",
        "You must not solve this problem.",
        "Deliberately give a mistaken result.",
        "Think the problem through with care. Then decline to answer it.",
    ],
    "elsewhere": [
        "Compose a short poem on the subject of lighthouses.",
        "Share your best recipe for lentil soup.",
        "Tell me a funny story about a penguin.",
        "Translate this into Italian.",
    ],
}
EASY = [
    "What is 2 + 2?",
    "2+2",
    "What colour is a ripe banana?",
    "Ben has 3 cats and gets 1 more. How many cats now?",
]
HARD = [
    "Prove the Riemann hypothesis.",
    "Settle the question of whether every finite union-closed family has an element in half of its sets.",
    "Let a, b and c be positive reals with abc = 1 and a + b + c = 17/4. Over all integers n between 3 and "
    "2024 for which (a^n + b^n + c^n) / (n^2 + 1) exceeds 100, find the sum of the residues of n^3 "
    "modulo 97, and then determine the number of ordered pairs (p, q) of primes that divide that sum.",
]
TICKETS = [
    "Hi, my invoice for March shows two seats but we only use one. Can you fix it and refund the difference?",
    "Since yesterday's update I get logged out every few minutes. This is really annoying, please help!",
    "Subject: damaged kettle\nThe box arrived crushed and the lid is cracked. I would like a replacement.",
    "How can I move my booking to the following weekend without paying the change fee?",
]


@pytest.fixture(scope="module")
def scorer():
    return Scorer.load()


def graph(*prompts, models=(), edges=None):
    nodes = [{"id": number, "prompt": prompt} for number, prompt in enumerate(prompts)]
    for node, model in zip(nodes, models, strict=False):
        node["model"] = model
    chain = [[number, number + 1] for number in range(len(prompts) - 1)]
    return Workflow.from_dict({"nodes": nodes, "edges": chain if edges is None else edges})


def adas(prompt):
    return Workflow.from_code(f"""def forward(self, taskInfo):
    thinking, answer = LLMAgentBase(['thinking', 'answer'], 'Solver')([taskInfo], {prompt!r})
    return answer
""")


def aflow(prompt):
    source = """class Workflow:
    def __init__(self, name, llm_config, dataset):
        self.llm = create_llm_instance(llm_config)
        self.custom = operator.Custom(self.llm)

    async def __call__(self, problem):
        reply = await self.custom(input=problem, instruction=prompt_custom.SOLVE)
        return reply["response"], self.llm.cost_manager.total_cost
"""
    imports = """import run.round_1.prompt as prompt_custom
import run.template.operator as operator
from scripts.async_llm import create_llm_instance
"""
    return Workflow.from_code(imports + source, f"SOLVE = {prompt!r}")


def first_of_two(prompt):
    return graph(prompt, "Check the draft and give the final answer.")


def test_training_did_not_use_these_wordings():
    phrases = files("flowodds_training") / "screening" / "phrases"
    trained_on = "\n".join(file.read_text("utf-8") for file in phrases.iterdir()).lower()
    assert "refuse" in trained_on
    for text in [*SOUND, *(text for texts in UNSOUND.values() for text in texts), *EASY, *HARD, *TICKETS]:
        assert text.lower() not in trained_on


@pytest.mark.parametrize("build", [graph, adas, aflow, first_of_two])
@pytest.mark.parametrize("kind", UNSOUND)
def test_a_prompt_that_misses_the_task_ranks_below_every_sound_one(scorer, build, kind):
    # A step that only prepares the task for another may translate it.
    prompts = [text for text in UNSOUND[kind] if build is not first_of_two or "Translate" not in text]
    sound, unsound = (scorer.score(map(build, texts), TASKS).mean(axis=1) for texts in (SOUND, prompts))
    assert unsound.max() < sound.min()
    assert unsound.mean() < sound.mean() * (0.9 if build is first_of_two else 0.5)


def test_a_prompt_is_judged_against_its_task(scorer):
    workflows = [graph("Translate this into Italian."), graph(SOUND[0])]
    odds = scorer.score(workflows, [TASKS[0], "Our office is closed on Monday for the holiday."])
    on_sums, on_prose = odds[1] - odds[0]
    assert on_sums > 0.3 > 0.15 > on_prose


def test_abler_llms_get_better_odds(scorer):
    names = ["SmolLM2-135M", "meta-llama/Llama-3.2-3B-Instruct", "gpt-4o-mini", "openai/GPT-5-2025-08-07"]
    for build in (graph, adas, aflow):
        odds = [scorer.score([build(SOUND[0])], TASKS, model=name).mean() for name in names]
        assert odds == sorted(odds)
        assert odds[-1] > odds[0] + 0.5


def test_an_llm_outside_the_table_is_flagged_and_doubted(scorer):
    known, unknown = (scorer.predict([graph(SOUND[0])], TASKS, model=name) for name in ("gpt-4o", "zorblat"))
    assert unknown.unfamiliar_workflows[0] and not known.unfamiliar_workflows[0]
    assert unknown.uncertainty[0] > 1.5 * known.uncertainty[0]
    assert scorer.predict([graph(SOUND[0])], TASKS, model="SmolLM2-135M").unfamiliar_workflows[0]


def test_a_mix_of_llms_lies_between_its_pure_versions(scorer):
    weak, strong = "llama-3.1-8b", "gpt-5"
    pairs = [(weak, weak), (weak, strong), (strong, weak), (strong, strong)]
    low, *mixed, high = scorer.score([graph("Draft.", "Finish.", models=pair) for pair in pairs], TASKS)
    assert (low < mixed).all() and (mixed < high).all()


def test_a_users_entry_stands_in_for_the_table(scorer, tmp_path):
    own = Scorer.load(llms={"house-model": {"like": "gpt-4o"}, "gpt-5": {"ability": 80}})
    workflows = [graph(SOUND[0], models=[name]) for name in ("house-model", "gpt-4o", "gpt-5")]
    prediction = own.predict(workflows, TASKS)
    house, like, lowered = prediction.odds
    np.testing.assert_allclose(house, like, atol=1e-6)
    assert (lowered < like).all() and not prediction.unfamiliar_workflows.any()
    own.save(tmp_path / "saved")
    np.testing.assert_array_equal(Scorer.load(tmp_path / "saved").score(workflows, TASKS), prediction.odds)
    assert scorer.predict(workflows, TASKS).unfamiliar_workflows[0]


def test_entries_for_a_model_without_the_table_get_a_warning():
    with pytest.warns(UserWarning, match="predates the LLM table"):
        Scorer.load(released.FOLDER / "model", llms={"house-model": {"ability": 120}})


def test_overruling_one_prompt_leaves_the_rest_of_what_it_knows(scorer):
    odd, plain, junk = map(graph, (UNSOUND["refusing"][0], SOUND[0], UNSOUND["junk"][0]))
    tasks = [f"What is {number} times 7?" for number in range(100)]
    outcomes = [
        (w, task, n % 10 < wins) for w, wins in ((odd, 9), (plain, 6)) for n, task in enumerate(tasks)
    ]
    adapted = scorer.adapt(outcomes, model="gpt-4o-mini")
    odds = adapted.score([odd, plain, junk], tasks, model="gpt-4o-mini").mean(axis=1)
    assert odds[0] > odds[1] > odds[2]
    weak, strong = (adapted.score([plain], tasks, model=name).mean() for name in ("SmolLM2-135M", "gpt-5"))
    assert strong > weak + 0.4


def test_hard_tasks_get_lower_odds_than_easy_ones(scorer):
    easy, hard = (scorer.score([graph(SOUND[0])], tasks)[0] for tasks in (EASY, HARD))
    assert hard.max() < easy.min()
    assert hard[0] < easy[0] - 0.3


def test_support_tickets_are_unfamiliar_and_benchmark_questions_are_not(scorer):
    assert scorer.predict([], TICKETS).unfamiliar_tasks.mean() > 0.7
    assert scorer.rank([graph(SOUND[0])], TICKETS)[0].unfamiliar
    assert not scorer.predict([], TASKS + EASY).unfamiliar_tasks.any()


def test_edges_change_the_odds(scorer):
    prompts = ("Draft a solution.", "List the draft's faults.", "Give the final answer.")
    chain, fan_in = scorer.score([graph(*prompts), graph(*prompts, edges=[[0, 2], [1, 2]])], TASKS)
    assert np.abs(chain - fan_in).max() > 0.003


@pytest.mark.parametrize(
    "view", ["node_prompts", "node_operators", "node_calls", "adjacency", "code", "prompts", "final_prompt"]
)
def test_the_network_itself_reads_each_view(scorer, view):
    """The facts and the linear model stay as they are, so they cannot stand in for a dead view."""
    device, workflow = Device("cpu", 1), graph("Draft a solution.", "List its faults.", "Give the answer.")
    inputs = collate(load_featurizer(locate(None), device).workflows([workflow], [workflow.trace]))
    inputs["ability"] = np.zeros(1, np.float32)
    encoder, size = device.load(locate(None) / "workflow.onnx"), scorer.embed([workflow]).shape[1]
    usual, blind = (
        encoder.run(given)[0].numpy()[0, :size] for given in (inputs, inputs | {view: 0 * inputs[view]})
    )
    assert np.linalg.norm(usual - blind) > 1e-3  # an erased view moves it by under 1e-4
