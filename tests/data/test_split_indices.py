"""The RCLP authors' index files, written here from the tables' rows as their scripts count them."""

import csv

import pytest
from hospitals import write_chexpert, write_nih

from rcl.base.errors import UserError
from rcl.data.xray.stream import TASKS, chest_xray

PATIENTS = {"train": range(12, 40), "val": range(6), "test": range(6, 12)}  # from 0


def rows_of(*tables):
    return [row for file in tables for row in csv.DictReader(file.read_text().splitlines())]


def shows(row, findings):
    if "Finding Labels" in row:
        return bool({*findings} & {*row["Finding Labels"].split("|")})
    return any(row[{"Effusion": "Pleural Effusion"}.get(name, name)] == "1.0" for name in findings)


@pytest.fixture
def chosen(tmp_path):
    """By split, the files of its images."""
    table, first = write_nih(tmp_path), write_chexpert(tmp_path)
    header, *lines = table.read_text().splitlines()
    table.write_text("\n".join([header, *reversed(lines)]))  # so that rows are not in name order
    images = {"NIH": rows_of(table), "CheXpert": rows_of(first, first.with_name("valid.csv"))[::2]}
    (folder := tmp_path / "indices").mkdir()
    files = {}
    for split, patients in PATIENTS.items():
        rows = {"NIH": [2 * patient + 1 for patient in patients], "CheXpert": [*patients]}
        parts = {domain: [images[domain][row] for row in rows[domain]] for domain in rows}
        for domain, kind in (("NIH", "nih"), ("CheXpert", "cxp")):
            text = "".join(f"{row}\n" for row in reversed(rows[domain]))
            (folder / f"{split}_indices_{kind}.txt").write_text(text)
        members = [[i for i, row in enumerate(parts[d]) if shows(row, own)] for d, own in TASKS]
        text = "".join(" ".join(map(str, places)) + "\n" for places in members)
        (folder / f"{split}_indices_tasks.txt").write_text(text)
        files[split] = {f"nih/images/{row['Image Index']}" for row in parts["NIH"]}
        files[split] |= {f"chexpert/{row['Path']}" for row in parts["CheXpert"]}
    return files


def stream_in(root, **settings):
    return chest_xray(data_root=root, split_indices=root / "indices", image_size=32, **settings)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_stream_has_the_listed_images_at_any_seed(tmp_path, chosen, seed):
    origins = stream_in(tmp_path, keep_normal=True, seed=seed).provenance.origins.values()
    assert {split: {o.file for o in origins if o.split == split} for split in chosen} == chosen


def test_a_table_in_another_order_and_a_missing_file_are_refused(tmp_path, chosen):
    table = tmp_path / "nih/Data_Entry_2017_v2020.csv"
    header, *lines = table.read_text().splitlines()
    table.write_text("\n".join([header, *sorted(lines)]))
    with pytest.raises(UserError, match=r"do not fit Data_Entry_2017_v2020.csv"):
        stream_in(tmp_path)
    (tmp_path / "indices/val_indices_cxp.txt").unlink()
    with pytest.raises(UserError, match=r"cannot read .*val_indices_cxp.txt"):
        stream_in(tmp_path)
