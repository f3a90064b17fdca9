"""The LLM table: matching names, estimating unknown models, and a user's own entries."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import flowodds_models
from flowodds.errors import InputError
from flowodds.inference.llms import LlmTable
from flowodds.inference.llms.catalogue import Catalogue

TABLE = LlmTable.load()

SPELLINGS = {
    "Claude 3.5 Sonnet (October 2024)": [
        "claude-3-5-sonnet-20241022",
        "anthropic/claude-sonnet-3.5-2024-10-22",
        "bedrock/us-east-1/us.anthropic.claude-3-5-sonnet-20241022-v2:0",
        "vertex_ai/claude-3-5-sonnet-v2@20241022",
        "claude-3-5-sonnet-latest",
        "Sonnet 3.5 (Oct 2024)",
    ],
    "Claude 3.5 Sonnet": ["claude-3-5-sonnet-20240620", "CLAUDE_3_5_SONNET"],
    "Claude 2.1": ["anthropic.claude-v2:1"],
    "Claude Opus 4": ["claude-opus-4-20250514", "claude-4-opus", "claude-opus-4-0"],
    "GPT-4o mini": ["gpt4o-mini", "4o-mini", "ft:gpt-4o-mini-2024-07-18:acme::9abc", "openai:gpt-4o-mini"],
    "GPT-4o (May 2024)": ["gpt-4o-2024-05-13", "gpt-4o-0513", "GPT-4o 20240601"],
    "GPT-3.5 Turbo (Jun 2023)": ["azure/gpt-35-turbo-16k-0613", "gpt-3.5-turbo-2023-03-01"],
    "GPT-4 Turbo (Nov 2023)": ["gpt-4-1106-preview"],
    "GPT-5": ["gpt-5-2025-08-07_high", "gpt-5-medium", "openrouter/openai/gpt-5:online", " GPT 5 "],
    "GPT-5 mini": ["gpt-5-mini (low)"],
    "o1": ["o1-2024-12-17"],
    "o1-preview": ["o1-preview-2024-09-12"],
    "o4-mini": ["gpt-o4-mini", "o4-mini-high"],
    "Llama 3.1-8B": [
        "meta-llama/Meta-Llama-3.1-8B-Instruct-Turbo",
        "ollama/llama3.1:8b-instruct-q4_K_M",
        "meta.llama3-1-8b-instruct-v1:0",
        "accounts/fireworks/models/llama-v3p1-8b-instruct",
        "hugging-quants/Meta-Llama-3.1-8B-Instruct-AWQ-INT4",
        "C:\\models\\Meta-Llama-3.1-8B-Instruct.Q8_0.gguf",
        "hub/models--meta-llama--Llama-3.1-8B-Instruct/snapshots/0e9e39f",
        "@cf/meta/llama-3.1-8b-instruct-fp8",
        "Llama-3.1-8B-Inst@together",
        "llama-3.1-8b-instant",
    ],
    "Llama 3-70B": ["groq/llama3-70b-8192", "Llama-3-70b-chat-hf"],
    "Llama 3.3 70B": ["llama3.3"],
    "Llama 4 Maverick": ["Llama-4-Maverick-17B-128E-Instruct-FP8"],
    "Mixtral 8x7B": ["mistral.mixtral-8x7b-instruct-v0:1", "open-mixtral-8x7b"],
    "DeepSeek-R1": ["deepseek-ai/DeepSeek-R1", "us.deepseek.r1-v1:0"],
    "DeepSeek-R1 (May 2025)": ["deepseek-r1-0528"],
    "Gemini 1.5 Pro (May 2024)": ["models/gemini-1.5-pro-001"],
    "Kimi K2 Thinking": ["moonshotai/kimi-k2:thinking"],
    "Qwen3-235B-A22B-Instruct (Jul 2025)": ["Qwen/Qwen3-235B-A22B-Instruct-2507"],
    "phi-3-mini 3.8B": ["microsoft/Phi-3-mini-4k-instruct"],
}


def ability(name, table=TABLE):
    return table.lookup(name).ability


@pytest.mark.parametrize(("entry", "name"), [(e, name) for e, names in SPELLINGS.items() for name in names])
def test_a_name_finds_its_entry(entry, name):
    found = TABLE.lookup(name)
    assert (found.name, found.known) == (entry, True)


def test_every_shipped_entry_is_found_by_its_own_name():
    entries = Catalogue.read(Path(flowodds_models.__file__).parent / "llms" / "table.csv").entries
    lost = [entry.name for entry in entries if TABLE.lookup(entry.name).name != entry.name]
    assert len(entries) > 500
    assert lost == []


@pytest.mark.parametrize(
    "rising",
    [
        ["gpt-5-nano", "gpt-5-mini", "gpt-5", "gpt-7"],
        ["gpt-5-minimal", "gpt-5_low", "gpt-5", "gpt-5-high"],
        ["llama-3.1-1b", "llama-3.1-8b", "llama-3.1-30b", "llama-3.1-70b", "llama-3.1-405b"],
        ["DeepSeek-R1-Distill-Qwen-1.5B", "deepseek-r1:14b", "deepseek-r1", "deepseek-r2"],
        ["flan-t5-small", "flan-t5-base", "flan-t5-large", "flan-t5-xl", "flan-t5-xxl", "gpt-3.5-turbo"],
        ["acme-135M", "acme-1.5b", "acme-8x22b"],
        ["acme-nano", "acme", "acme-pro"],
        ["acme-2023-06-01", "acme-2026-06-01"],
        ["qwen2.5-72b", "qwen9-72b"],
    ],
)
def test_abilities_rise_with_size_tier_effort_and_date(rising):
    abilities = [ability(name) for name in rising]
    assert abilities == sorted(set(abilities))


@pytest.mark.parametrize(
    "name", ["llama-31-8b", "gpt-41", "deepseek-r1:7b", "gpt-5-micro", "llama3.1", "gpt"]
)
def test_a_near_miss_is_not_taken_for_a_measured_model(name):
    assert not TABLE.lookup(name).known


def test_the_scale_and_the_prices_are_the_documented_ones():
    llm = TABLE.lookup("gpt-5")
    assert llm.ability == 150
    assert (llm.usd_in, llm.usd_out) == (1.25, 10)


def test_tiny_models_are_far_below_and_future_ones_near_their_relatives():
    assert max(ability("SmolLM2-135M"), ability("flan-t5-small")) < ability("gpt-3.5-turbo") - 30
    assert ability("gpt-7") >= ability("gpt-6.2-astra")
    assert ability("claude-opus-9") > ability("claude-opus-5.5") - 3
    assert ability("gpt-900") < 185


def test_the_spread_widens_as_less_is_known():
    spreads = [TABLE.lookup(name).spread for name in ("qwen3-8b", "qwen3-6b", "qwen9-8b", "acme-8b", "acme")]
    assert spreads == sorted(set(spreads))


@pytest.mark.parametrize(
    "name", ["", "???", "my-model", "模型", "x" * 100_000, "9" * 400, "a-0b", "\x00/", "²"]
)
def test_a_name_that_says_nothing_is_middling(name):
    llm = TABLE.lookup(name)
    assert (llm.name, llm.known, llm.usd_in) == (None, False, None)
    assert 115 < llm.ability < 140
    assert llm.spread == TABLE.lookup("acme").spread


def test_a_price_leaves_the_ability_and_an_ability_leaves_the_price():
    table = LlmTable.load({"gpt-4o": {"usd_in": 0}, "GPT 5": {"ability": 99}})
    snapshot = table.lookup("azure/gpt-4o-2024-05-13")
    assert (snapshot.usd_in, snapshot.usd_out, snapshot.ability) == (0, 15, ability("gpt-4o-2024-05-13"))
    assert (ability("openai/gpt-5-2025-08-07", table), table.lookup("gpt-5").usd_out) == (99, 10)


@pytest.mark.parametrize(
    ("entry", "covered", "apart"),
    [
        ("gpt-5", "GPT-5-chat-latest", "gpt-5-mini"),
        ("o1", "openai/o1", "o1-preview"),
        ("gpt-4o-2024-05-13", "gpt-4o-0513", "gpt-4o-2024-11-20"),
        ("gpt-5-high", "gpt-5_high", "gpt-5-low"),
        ("ft:gpt-4o-mini:acme::a1", "openai/ft:gpt-4o-mini:acme::a1", "gpt-4o-mini"),
        ("ft:gpt-4o-mini:acme::a1", "FT:gpt-4o-mini:acme::a1", "ft:gpt-4o-mini:acme::b2"),
        ("Acme 7B", "ollama/acme:7b-q4_0", "acme-70b"),
        ("acme-2026-01-05", "acme-20260105", "acme-2026-03-05"),
        ("default", "Default", "chat"),
    ],
)
def test_an_entry_covers_its_spellings_and_no_other_model(entry, covered, apart):
    table = LlmTable.load({entry: {"ability": 77}})
    assert (ability(covered, table), table.lookup(covered).known) == (77, True)
    assert table.lookup(apart) == TABLE.lookup(apart)


def test_the_closest_of_several_entries_wins():
    table = LlmTable.load({"azure/gpt-4o": {"usd_in": 3}, "gpt-4o": {"usd_in": 2}})
    assert [table.lookup(name).usd_in for name in ("azure/eu/gpt-4o", "GPT4o")] == [3, 2]


def test_like_copies_another_entry():
    table = LlmTable.load({"prod": {"like": "house", "usd_in": 9}, "house": {"like": "gpt-5", "spread": 4}})
    llm = table.lookup("prod")
    assert (llm.ability, llm.spread, llm.known, llm.usd_in, llm.usd_out) == (ability("gpt-5"), 4, True, 9, 10)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "name,ability,usd_in,remarks\nhouse,140.5,0.5,ours\n"),
        ("a.csv", "Our models\n\nModel;Ability;USD in;like\nhouse;140,5;$0,50;\n"),
        ("a.json", '{"house": {"ability": 140.5, "usd_in": 0.5}}'),
        ("a.json", '{"models": [{"name": "house", "ability": 140.5, "usd_in": 0.5}]}'),
        ("a.jsonl", '{"name": "house", "ability": "140.5", "usd_in": 0.5, "like": null}\n'),
    ],
)
def test_files_give_plain_entries(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert LlmTable.load(tmp_path / name).overrides == {"house": {"ability": 140.5, "usd_in": 0.5}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,ability\na,140\nb,good\n", "line 3: the ability 'good' is not a number"),
        ("name,ability\na,0.8\n", "line 2: the ability 0.8 is not between"),
        ("name,usd_in\na,-1\n", "line 2: the usd_in '-1' is negative"),
        ("name,abilty\na,140\n", "line 2: unknown field 'abilty'"),
        ("name,ability,price_in\na,140,1\n", "line 2: unknown field 'price_in'"),
        ("name,ability\na,\n", "line 2: 'a' sets nothing"),
        ("name,ability\n,140\n", "line 2: 'name' must be"),
        ("name,ability\na,140\nA,120\n", "line 3: 'A' is given twice"),
        ("name,like\na,gtp-5\n", "entry 'a': 'like' names 'gtp-5'"),
        ("name,like\na,c\nc,a\n", "entry 'a': 'like' leads in a circle"),
        ("a,140\n", "no header row"),
    ],
)
def test_a_bad_entry_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "llms.csv").write_text(text)
    with pytest.raises(InputError, match=rf"llms\.csv.*{message}"):
        LlmTable.load(tmp_path / "llms.csv")


def test_a_table_survives_json_pickle_and_threads():
    table = LlmTable.load({"house": {"like": "o3", "usd_out": 1}})
    names = ["house", *(f"acme-{size}b" for size in range(1, 200))]
    table.overrides["house"]["usd_out"] = 2
    for copy in LlmTable.load(json.loads(json.dumps(table.overrides))), pickle.loads(pickle.dumps(table)):
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(copy.lookup, names)) == [table.lookup(name) for name in names]
        assert copy.lookup("house").usd_out == 1
