from pathlib import Path

import pytest

from flowodds.storage.atomic import replacing_file, replacing_files, replacing_folder


def contents(folder):
    """Hidden leftovers show up here too."""
    return {
        path.relative_to(folder).as_posix(): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
    }


@pytest.fixture
def out(tmp_path):
    (out := tmp_path / "out").mkdir()
    for name in "abc":
        (out / name).write_text("old")
    return out


def test_a_file_is_replaced_only_when_complete(out):
    with replacing_file(out / "a") as partial:
        partial.write_text("new")
        assert (out / "a").read_text() == "old"
    assert contents(out) == {"a": "new", "b": "old", "c": "old"}


def test_a_folder_is_replaced_whole(out):
    with replacing_folder(out) as staging:
        (staging / "a").write_text("new")
        assert (out / "a").read_text() == "old"
    assert contents(out.parent) == {"out": None, "out/a": "new"}


def test_replacing_some_files_keeps_the_others_unless_stale(out):
    with replacing_files(out, stale=["a", "b"]) as staging:
        (staging / "a").write_text("new")
    assert contents(out) == {"a": "new", "c": "old"}


@pytest.mark.parametrize("replacing", [replacing_file, replacing_folder, replacing_files])
def test_an_interrupted_write_leaves_everything_as_it_was(out, replacing):
    before = contents(out.parent)
    with (
        pytest.raises(KeyboardInterrupt),
        replacing(out / "a" if replacing is replacing_file else out) as new,
    ):
        (new / "a" if new.is_dir() else new).write_text("half")
        raise KeyboardInterrupt
    assert contents(out.parent) == before


def test_the_old_folder_comes_back_if_the_new_one_cannot_move_in(out, monkeypatch):
    before, rename = contents(out.parent), Path.rename

    def failing(path, target):
        if path == staging:
            raise PermissionError
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(PermissionError), replacing_folder(out) as staging:
        (staging / "a").write_text("new")
    assert contents(out.parent) == before


def test_a_link_keeps_pointing_at_the_replaced_folder(out):
    (link := out.with_name("link")).symlink_to(out)
    with replacing_folder(link) as staging:
        (staging / "a").write_text("new")
    assert link.is_symlink()
    assert contents(out) == {"a": "new"}


def test_a_folder_never_replaces_a_file(out):
    with pytest.raises(NotADirectoryError), replacing_folder(out / "a"):
        pass
    assert (out / "a").read_text() == "old"
