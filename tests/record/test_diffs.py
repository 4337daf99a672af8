from sciproctor.record.diffs import MAX_DIFF_LINES, MAX_DIFFED_LINES, checkpoint_diff
from tests.support.records import recording


def test_each_kind_of_change_is_named(tmp_path):
    with recording(tmp_path / "run") as record:
        record.checkpoint({"same": "1\n", "gone": "--x\n", "model.py": "a\nb\n"})
        record.checkpoint({"same": "1\n", "model.py": "a\nc\n", "fit.npy": "\0\1", "long": "\n" * 3001})
    assert checkpoint_diff(record.run, 2).splitlines() == [
        "added fit.npy (2 B; binary or too long to compare)",
        "removed gone (+0 -1)",
        "@@ -1 +0,0 @@",
        "---x",
        "added long (2.931 KiB; binary or too long to compare)",
        "changed model.py (+1 -1)",
        "@@ -1,2 +1,2 @@",
        " a",
        "-b",
        "+c",
    ]


def test_a_huge_diff_is_cut_and_links_are_not_followed(tmp_path):
    (tmp_path / "private").write_text("not the agent's\n")
    with recording(tmp_path / "run") as record:
        record.checkpoint({f"file{number}": "x\n" * MAX_DIFFED_LINES for number in range(8)})
    (record.run.checkpoint(1) / "a-link").symlink_to(tmp_path / "private")
    lines = checkpoint_diff(record.run, 1).splitlines()
    assert (lines[0], len(lines)) == ("added file0 (+3000 -0)", MAX_DIFF_LINES + 1)
    assert lines[-1] == "The diff is cut after 20,000 lines."
