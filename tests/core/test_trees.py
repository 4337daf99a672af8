import os

import pytest

from sciproctor.core.files import build_once
from sciproctor.core.trees import MAX_TREE_ENTRIES, Tree, TreeTooLarge, read_file, read_tree


@pytest.fixture
def workspace(tmp_path):
    Tree({"outside/secret": b"held out", "workspace/real/file": b"mine"}).write(tmp_path / "root")
    return tmp_path / "root/workspace"


def test_links_are_never_followed_at_any_depth(workspace):
    (workspace / "folder").symlink_to("../outside")
    (workspace / "real/link").symlink_to("../../outside/secret")
    (workspace / "real/inner").symlink_to("../../outside")
    os.mkfifo(workspace / "real/pipe")
    assert read_tree(workspace, "real") == Tree({"file": b"mine"}, ["inner", "link", "pipe"])
    assert read_tree(workspace, "folder") == Tree({}, ["."])
    assert [read_file(workspace, name, 99) for name in ("folder/secret", "real/link", "real/pipe")] == [
        None
    ] * 3
    assert read_file(workspace, "real/file", 99) == b"mine"


def test_unprintable_names_are_skipped(workspace):
    (workspace / "real/a\x1b[2Jb").touch()
    assert read_tree(workspace, "real").skipped == ["'a\\x1b[2Jb'"]


def test_limits(workspace):
    with pytest.raises(TreeTooLarge, match="real/file is larger"):
        read_file(workspace, "real/file", 3)
    (workspace / "deep").joinpath(*"a" * 30).mkdir(parents=True)
    with pytest.raises(TreeTooLarge, match="nested"):
        read_tree(workspace, "deep")
    for number in range(MAX_TREE_ENTRIES):
        (workspace / "real" / str(number)).touch()
    with pytest.raises(TreeTooLarge, match="more than the limit of 2000 files"):
        read_tree(workspace, "real")


def test_a_build_that_failed_is_started_again(tmp_path):
    def fail(folder):
        (folder / "half").touch()
        raise OSError

    with pytest.raises(OSError):
        build_once(tmp_path / "built", fail)
    build_once(tmp_path / "built", lambda folder: (folder / "whole").touch())
    assert os.listdir(build_once(tmp_path / "built", fail)) == ["whole"]


def test_a_copy_that_fails_gives_its_room_back_and_keeps_the_older_one(tmp_path):
    Tree({"old": b"kept"}).write(tmp_path / "copy")
    with pytest.raises(OSError, match="too long"):
        Tree({"first": b"takes room", "x" * 300: b""}).write(tmp_path / "copy")
    assert read_tree(tmp_path).files == {"copy/old": b"kept"}
