"""Each limit refuses by name. benchmarks/reading.py shows the time and memory of that at full size."""

import gzip
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowodds import limits, load, load_tasks
from flowodds.errors import InputError, LimitError
from flowodds.readers import iter_workflows, load_dataset
from flowodds.readers.files.blocks import BLOCK
from flowodds.readers.files.decoding import read_text
from flowodds.readers.files.json_stream import iter_values
from flowodds.readers.files.records import iter_records
from readers.builders import write

GRAPH = '{"id": "g", "nodes": []}\n'


@pytest.mark.parametrize("name", ["t.txt.gz", "t.csv.gz", "t.jsonl.gz"])
def test_a_long_line_in_a_small_gzip_file(tmp_path, name):
    content = gzip.compress(b'"a"\n') + gzip.compress(b"a" * 1_000_000) * 500
    with pytest.raises(LimitError, match="line 2: the line is over the limit"):
        load_tasks(write(tmp_path / name, content))


def test_a_long_record_and_a_great_expansion(tmp_path):
    with pytest.raises(LimitError, match="a record is over the limit of 64 MB"):
        load(
            write(tmp_path / "w.json", gzip.compress(b'[{"code": "') + gzip.compress(b"a" * 1_000_000) * 500)
        )
    with pytest.raises(LimitError, match="500 times its size"):
        load_tasks(write(tmp_path / "t.txt", gzip.compress(b"a\n" * 500_000) * 500))


@pytest.mark.parametrize("form", ["[{}]", GRAPH + "{}\n" + GRAPH])
@pytest.mark.parametrize(
    ("value", "cause"),
    [("[" * 201 + "]" * 201, "nested too deeply"), ("[" + "0," * 1_000_001 + "0]", "1,000,000 values")],
    ids=["nesting", "values"],
)
def test_nesting_and_values(tmp_path, form, value, cause):
    with pytest.raises(LimitError, match=cause):
        load(
            write(tmp_path / "w.json", form.replace("{}", '{"id": "x", "nodes": [], "more": ' + value + "}"))
        )


def test_a_row_of_endless_cells(tmp_path):
    with pytest.raises(LimitError, match="values"):
        load_tasks(write(tmp_path / "t.csv", "id,question\n" + "," * 1_000_001))


def test_reading_goes_on_after_a_long_line(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 100_000)
    path, refused = write(tmp_path / "w.jsonl", GRAPH + "x" * 400_000 + "\n" + GRAPH + "{\n"), []
    assert len(list(iter_workflows(path, on_refused=refused.append))) == 2
    assert [str(error).split(", ")[1][:6] for error in refused] == ["line 2", "line 4"]


def test_a_wrapped_list_is_no_single_record(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_VALUES", 10_000)
    path = write(tmp_path / "t.json", json.dumps({"tasks": [{"id": n, "text": "Why?"} for n in range(6000)]}))
    assert [task.id for task in load_tasks(path)] == [str(n) for n in range(6000)]


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_ARCHIVE_MEMBERS", "2 members"), ("MAX_MEMBER_BYTES", "2 bytes")]
)
def test_archive_members(tmp_path, monkeypatch, limit, cause):
    with zipfile.ZipFile(tmp_path / "a.eval", "w") as archive:
        for name in ("header.json", "a", "b"):
            archive.writestr(name, "{ }")
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(LimitError, match=cause):
        load_dataset(tmp_path / "a.eval")


def test_what_python_writes_and_people_type_is_json(tmp_path):
    text = '[{"a": NaN, "b": "NaN\t,]", "c": "\\udc00\\ud83d\\ude00", "d": 99999999999999999999},\n]\x1a'
    found = [record for _, record in iter_records(write(tmp_path / "a.json", text))]
    assert found == [{"a": None, "b": "NaN\t,]", "c": "?😀", "d": 10**20 - 1}]
    with pytest.raises(InputError, match="line 20002: not valid JSON"):
        list(iter_records(write(tmp_path / "a.json", "[\n" + '"some text",\n' * 20_000 + '{"a" 1},\n2,\n3]')))


TEXT = st.text('"\\[]{},NaI\né😀')
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(VALUES, max_size=3), st.integers(1, 9), st.booleans())
def test_a_stream_may_be_cut_anywhere(values, size, escaped):
    text = json.dumps(values, ensure_ascii=escaped)
    pieces = (text[at : at + size] for at in range(0, len(text), size))
    assert [
        value for _, value in iter_values(lambda _: next(pieces, ""), "a", lambda keys: not keys)
    ] == values


@pytest.mark.parametrize("size", range(1, 8))
def test_lax_json_may_be_cut_anywhere(size):
    text = r'[-Infinity, NaN, {"a,": "\ud83d,\ud83d\ude00\\udc00\udc00\",]' + '\tNaN" ,  }, ]'
    pieces = (text[at : at + size] for at in range(0, len(text), size))
    found = [value for _, value in iter_values(lambda _: next(pieces, ""), "a", lambda keys: not keys)]
    assert found == [None, None, {"a,": '?,😀\\udc00?",]\tNaN'}]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"]
)
def test_short_files_and_late_accents(tmp_path, encoding):
    texts = [
        "1\n",
        "é\n",
        "Zoë?",
        "€3 or ½?",
        "Größe; 5 °C",
        "a" * (BLOCK - 1) + "é\n" + "b" * 3 * BLOCK + "ü",
    ]
    if encoding != "cp1252":
        texts += ["∑ ≤ → ∀\n", "第1问\n"]
    # UTF-32 without its mark is told by its zero bytes, and emoji have few.
    if encoding not in ("cp1252", "utf-32-le"):
        texts += ["a" * n + "😀\n" * BLOCK for n in range(4)]
    for text in texts:
        is_same = read_text(write(tmp_path / "t.txt", text.encode(encoding))) == text
        assert is_same, text[:20]
