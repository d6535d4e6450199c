import json

import pytest

from rcl.base.errors import UserError
from rcl.base.outputs import check_folder, replace_files
from rcl.base.yaml_files import read_yaml
from rcl.config.loading import load_config


def texts(folder):
    return {file.name: file.read_text() for file in folder.glob("*.txt")}


def test_only_own_unedited_files_are_replaced_or_deleted(tmp_path):
    (tmp_path / "theirs.txt").write_text("mine")
    replace_files(tmp_path, dict.fromkeys(["a.txt", "b.txt", "c.txt", "d.txt"], b"old"))
    for name in ("b.txt", "d.txt"):
        (tmp_path / name).write_text("edited")
    check_folder(tmp_path, ["a.txt", "new.txt"])
    with pytest.raises(UserError, match=r"b.txt, theirs.txt, or it has been edited"):
        replace_files(tmp_path, dict.fromkeys(["a.txt", "b.txt", "theirs.txt"], b"new"))
    assert texts(tmp_path) == {
        "a.txt": "new",
        "b.txt": "edited",
        "d.txt": "edited",
        "theirs.txt": "mine",
    }


@pytest.mark.parametrize("files", [["a.txt", "../b.txt"], {"a.txt": ["cba06b5736faf67e"]}])
def test_the_contents_of_each_format_are_known_and_reach_no_further(tmp_path, files):
    (folder := tmp_path / "report").mkdir()
    (folder / "a.txt").write_text("old"), (tmp_path / "b.txt").write_text("mine")
    record = {"format": 1 if isinstance(files, list) else 2, "files": files}
    (folder / "contents.json").write_text(json.dumps(record))
    replace_files(folder, {"a.txt": b"new"})
    assert texts(folder) | texts(tmp_path) == {"a.txt": "new", "b.txt": "mine"}


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    "text", ["[" * 50_000, LAUGHS, "&a [*a]"], ids=["deep", "laughs", "circle"]
)
def test_yaml_beyond_the_limits_is_refused(tmp_path, text):
    (tmp_path / "strategy").mkdir()
    (file := tmp_path / "strategy/mine.yaml").write_text(text)
    with pytest.raises(UserError, match="which are the limits"):
        read_yaml(file)
    with pytest.raises(UserError, match="which are the limits"):
        load_config("strategy=mine", config_dir=tmp_path)
    file.write_text("a: &a [1, 2]\nb: *a")
    assert read_yaml(file) == {"a": [1, 2], "b": [1, 2]}
