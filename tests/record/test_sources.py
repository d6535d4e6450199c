import os
import time

from rcl.base.files import stamp_names, write_json
from rcl.record.folder import RunFolder
from rcl.record.sources import compare_sources, remember_sources, stamp


def test_a_file_replaced_by_one_of_its_size_and_time_is_read_again(tmp_path):
    file, folder = tmp_path / "image", RunFolder(tmp_path)
    file.write_text("old")
    remember_sources(folder, stamp([file], tmp_path))
    assert compare_sources(folder, tmp_path) == "same"
    before = file.stat()
    time.sleep(0.02)  # the file system's clock is coarse
    file.write_text("new")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert compare_sources(folder, tmp_path) == "unsure"


def test_stamps_of_format_1_still_allow_a_quick_skip(tmp_path):
    (tmp_path / "image").write_text("old")
    write_json({"files": stamp_names(["image"], tmp_path)}, RunFolder(tmp_path).sources, 1)
    assert compare_sources(RunFolder(tmp_path), tmp_path) == "same"
