"""A file is replaced whole, and stays the same file in every other way."""

import os

import pytest

from reflexion_graph.engine.text.files import replacing, write_atomically


def test_no_file_changes_if_one_cannot_be_written(tmp_path):
    first, last = tmp_path / "first", tmp_path / "last"
    first.write_text("old")
    with pytest.raises(FileNotFoundError):
        write_atomically({first: b"new", tmp_path / "no folder/x": b"new", last: b"new"})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("first", "old")]


def test_a_draft_that_fails_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "file") as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_a_file_keeps_its_mode_owner_and_links_and_counts_as_changed(tmp_path, link):
    path = other = tmp_path / "file"
    path.write_text("a longer text")
    path.chmod(0o750)
    os.utime(path, (0, 0))
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    if link:
        link(path, other := tmp_path / "other")
    before = path.stat()

    write_atomically({other: b"new"})

    after = path.stat()
    assert path.read_text() == other.read_text() == "new"
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert after.st_mtime > 0
    assert set(tmp_path.iterdir()) == {path, other}
