"""VOC's and COCO's annotations, and the field's scoring of them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import TINY, splits_by_file, task_classes, write_picture
from sklearn.metrics import average_precision_score, f1_score
from toys import results, write_files

from rcl.base.errors import UserError
from rcl.data.detection.coco import read_coco
from rcl.data.detection.stream import coco, voc
from rcl.training.evaluation import evaluate

NAMES = ("ant", "bee", "cat", "dog")
LABELS = {f"{n:03}": [NAMES[c] for c in range(4) if (n % 15 + 1) >> c & 1] for n in range(45)}
SPLITS = {"trainval": list(LABELS)[:30], "test": list(LABELS)[30:]}
SMALL = {"image_size": 8, "class_order": "by_name", "tasks": "B2-C1", "val_share": 0}


def annotation(names):
    objects = [f"<object><name>{name}</name><difficult>0</difficult></object>" for name in names]
    objects.append("<object><name>ant</name><difficult>1</difficult></object>")
    objects[0] = objects[0].replace("</object>", "<part><name>head</name></part></object>")
    return f"<annotation>{''.join(objects)}</annotation>"


@pytest.fixture
def voc_root(tmp_path):
    root = tmp_path / "VOCdevkit" / "VOC2007"
    write_files(root, {f"Annotations/{id_}.xml": annotation(of) for id_, of in LABELS.items()})
    write_files(root, {f"ImageSets/Main/{s}.txt": "\r\n".join(ids) for s, ids in SPLITS.items()})
    for id_, names in LABELS.items():
        write_picture(root / "JPEGImages" / f"{id_}.png", "".join(names), int(id_))
    return root


def coco_file(ids):
    objects = [(int(id_), NAMES.index(name)) for id_ in ids for name in LABELS[id_]]
    return {
        "images": [{"id": int(id_), "file_name": f"{id_}.png"} for id_ in [*ids, "999"]],
        "categories": [
            {"id": 90 - 7 * c, "name": name} for c, name in enumerate([*NAMES, "unused"])
        ],
        "annotations": [{"image_id": n, "category_id": 90 - 7 * c} for n, c in objects],
    }


def write_coco(root, places):
    for (file, folder), ids in zip(places.items(), SPLITS.values(), strict=True):
        write_files(root, {file: json.dumps(coco_file(ids))})
        for id_ in ids:
            write_picture(root / folder / f"{id_}.png", "".join(LABELS[id_]), int(id_))


def truth_of(stream):
    found = {}
    for part in (stream.train, *stream.scored.values()):
        for id_, row in zip(part.ids.tolist(), part.labels.positive, strict=True):
            names = [stream.class_names[c] for c in row.nonzero().flatten()]
            found[Path(stream.provenance.origins[id_].file).stem] = names
    return found


def test_voc_drops_difficult_objects_and_parts(voc_root):
    stream = voc(path=voc_root, **SMALL)
    assert truth_of(stream) == LABELS
    assert task_classes(stream) == [["ant", "bee"], ["cat"], ["dog"]]
    assert stream.sizes == [24, 16, 16]


def test_vocs_class_lists_give_the_same_stream(voc_root):
    by_xml = voc(path=voc_root, **SMALL)
    (voc_root / "Annotations").rename(voc_root.parent / "gone")
    for split, ids in SPLITS.items():
        for name in NAMES:
            absent = " 0" if name == "ant" else "-1"
            lines = [f"{id_} {' 1' if name in LABELS[id_] else absent}" for id_ in ids]
            write_files(voc_root, {f"ImageSets/Main/{name}_{split}.txt": "\n".join(lines)})
    assert voc(path=voc_root, **SMALL).hash == by_xml.hash


def test_a_labelling_tools_folder_has_its_test_set_drawn(tmp_path):
    for id_, names in LABELS.items():
        write_picture(tmp_path / "batch 1" / f"{id_}.png", "".join(names), int(id_))
        (tmp_path / "batch 1" / f"{id_}.xml").write_text(annotation(names), encoding="utf-16")
    stream = voc(path=tmp_path, **SMALL)
    assert truth_of(stream) == LABELS
    assert {*splits_by_file(stream).values()} == {"train", "test"}


@pytest.mark.parametrize(
    "places",
    [
        {
            "annotations/instances_train2014.json": "train2014",
            "annotations/instances_val2014.json": "val2014",
        },
        {
            "annotations/instances_Train.json": "images/Train",
            "annotations/instances_Test.json": "images/Test",
        },
        {"train/_annotations.coco.json": "train", "valid/_annotations.coco.json": "valid"},
    ],
)
def test_cocos_layouts_give_the_stream_that_vocs_does(tmp_path, voc_root, places):
    write_coco(tmp_path / "mine", places)
    stream = coco(path=tmp_path / "mine", **SMALL)
    assert stream.hash == voc(path=voc_root, **SMALL).hash
    assert "Left out, having no annotation: 2 images." in "".join(stream.messages)


def test_a_crowd_brings_its_image_into_a_task_without_a_label(tmp_path):
    write_coco(tmp_path, {"unused.json": "images", "other.json": "images"})
    content = coco_file(list(LABELS))
    file = tmp_path / "all.json"
    file.write_text(json.dumps(content), encoding="utf-8-sig")
    before = coco(path=file, **SMALL, test_share=0.1)
    trained = next(
        f for f, s in splits_by_file(before).items() if s == "train" and int(f[-7:-4]) % 15 < 7
    )
    crowd = {"image_id": int(trained[-7:-4]), "category_id": 69, "iscrowd": 1}
    file.write_text(json.dumps(content | {"annotations": [*content["annotations"], crowd]}))
    after = coco(path=file, **SMALL, test_share=0.1)
    assert truth_of(after) == LABELS
    assert np.subtract(after.sizes, before.sizes).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("Annotations/001.xml", "<annotation><object>", "Cannot read .*001.xml"),
        ("Annotations/001.xml", "<html/>", "not a VOC annotation"),
        ("Annotations/001.xml", "<annotation><object/></annotation>", "without a name"),
        ("Annotations/001.xml", annotation(["Cat"]), "may be one class"),
        ("ImageSets/Main/test.txt", "777", "have no annotation, such as 777"),
        ("ImageSets/Main/test.txt", "001", "in two splits"),
    ],
)
def test_a_faulty_voc_file_is_named(voc_root, file, text, cause):
    write_files(voc_root, {file: text})
    with pytest.raises(UserError, match=cause):
        voc(path=voc_root, **SMALL)


@pytest.mark.parametrize("text", ["", "[]", '{"images": []}', "[" * 100_000])
def test_a_faulty_coco_file_is_named(tmp_path, text):
    write_files(tmp_path, {"mine.json": text})
    with pytest.raises(UserError, match=r"Cannot read .*mine.json.*\nGive a whole JSON"):
        coco(path=tmp_path / "mine.json", **SMALL)


@pytest.mark.parametrize(
    ("flag", "crowd"), [(0, False), ("0", False), (None, False), (True, True), ("1", True)]
)
def test_the_crowd_flag_reads_as_it_was_meant(tmp_path, flag, crowd):
    content = coco_file(["000"])
    content["annotations"][0]["iscrowd"] = flag
    write_files(tmp_path, {"mine.json": json.dumps(content)})
    (entry,), _ = read_coco(tmp_path / "mine.json", tmp_path, "")
    assert entry.crowds == ("ant",) * crowd


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("annotations", {"iscrowd": "no"}, "iscrowd is 'no' in image 0"),
        ("categories", {"name": None}, "category 90 has no name"),
        ("categories", {"name": " "}, "category 90 has no name"),
    ],
)
def test_a_coco_value_without_a_meaning_is_named(tmp_path, part, change, cause):
    content = coco_file(["000"])
    content[part][0] |= change
    write_files(tmp_path, {"mine.json": json.dumps(content)})
    with pytest.raises(UserError, match=cause):
        coco(path=tmp_path / "mine.json", **SMALL)


@pytest.mark.parametrize(
    ("name", "cause"), [("voc", "45 of the 9,963 images"), ("coco", "MS-COCO is not at")]
)
def test_missing_or_partial_data_gets_two_lines_with_its_source(command, voc_root, name, cause):
    status, _, err = command(f"dataset={name}", f"data_root={voc_root.parents[1]}", *TINY)
    first, second = err.splitlines()
    assert (status, cause in first, "http" in second) == (2, True, True)


def test_a_step_is_scored_on_the_images_with_a_class_seen(command, voc_root, monkeypatch):
    scored = []

    def counting(learner, phase):
        scores, predictions = evaluate(learner, phase)
        scored.append(len(predictions["default"].ids))
        return scores, predictions

    monkeypatch.setattr("rcl.training.task_loop.evaluate", counting)
    settings = ["dataset.tasks=B2-C1", "epochs=8", "lr=0.03", "warmup_epochs=0", "batch_size=8"]
    outcome = command("dataset=voc", f"dataset.path={voc_root}", "strategy=prs", *settings, *TINY)
    assert (outcome.status, scored) == (0, [12, 14, 15])
    assert "no validation image" not in outcome.out
    saved, (result,) = np.load(*Path("outputs").glob("*/predictions.npz")), results()
    truth, passed = saved["truth"], saved["logits"] >= np.log(0.8 / 0.2)
    assert [result["summary"][name] for name in ("map", "cf1", "of1")] == pytest.approx(
        [
            average_precision_score(truth, saved["logits"]),
            f1_score(truth, passed, average="macro"),
            f1_score(truth, passed, average="micro"),
        ]
    )
    assert result["summary"]["of1"] > 0


@pytest.mark.parametrize(
    ("annotations", "images"),
    [("{}", "{}"), ("{}/Annotations", "{}/JPEGImages"), ("annotations/{}", "jpegimages/{}")],
)
def test_vocs_split_folders_are_its_splits(tmp_path, voc_root, annotations, images):
    root = tmp_path / "mine"
    for split, ids in zip(("Train", "test_set"), SPLITS.values(), strict=True):
        for id_ in ids:
            write_files(root, {f"{annotations.format(split)}/{id_}.xml": annotation(LABELS[id_])})
            write_picture(
                root / images.format(split) / f"{id_}.png", "".join(LABELS[id_]), int(id_)
            )
    assert voc(path=root, **SMALL).hash == voc(path=voc_root, **SMALL).hash


def test_vocs_lists_are_known_in_any_spelling_and_a_strange_one_is_refused(tmp_path, voc_root):
    lists = shutil.copytree(voc_root, tmp_path / "mine") / "ImageSets/Main"
    (lists / "trainval.txt").rename(lists / "Training.TXT")
    (lists / "test.txt").rename(lists / "Test2024.txt")
    assert voc(path=tmp_path / "mine", **SMALL).hash == voc(path=voc_root, **SMALL).hash
    (lists / "Test2024.txt").rename(lists / "holdout.txt")
    with pytest.raises(UserError, match=r"holdout.txt lists images, and its name says no split"):
        voc(path=tmp_path / "mine", **SMALL)


STANDARD = {f"annotations/instances_{name}2017.json": f"{name}2017" for name in ("train", "val")}


def test_cocos_year_is_never_mistaken_and_detectrons_files_are_no_splits(tmp_path):
    write_coco(tmp_path / "coco", STANDARD)
    with pytest.raises(UserError, match=r"of 2017, and not of 2014. Give dataset.year=2017"):
        coco(data_root=tmp_path, **SMALL)
    clean = coco(path=tmp_path / "coco", **SMALL)
    part = json.dumps(coco_file(SPLITS["test"][:5]))
    write_files(tmp_path / "coco", {"annotations/instances_minival2017.json": part})
    assert coco(path=tmp_path / "coco", **SMALL).hash == clean.hash


@pytest.mark.parametrize("key", ["images", "categories"])
def test_a_coco_id_may_be_text_and_never_means_two_things(tmp_path, key):
    file, content = tmp_path / "a.json", coco_file(SPLITS["test"])
    file.write_text(json.dumps(content))
    clean = read_coco(file, tmp_path, "")
    for each in content[key]:
        each["id"] = str(each["id"])
    file.write_text(json.dumps(content))
    assert read_coco(file, tmp_path, "") == clean
    content[key][1]["id"] = content[key][0]["id"]
    file.write_text(json.dumps(content))
    with pytest.raises(UserError, match=f"to two {key}"):
        read_coco(file, tmp_path, "")


def test_background_images_are_negatives_when_the_user_says_so(tmp_path):
    content = coco_file(list(LABELS))
    content["annotations"] = [each for each in content["annotations"] if each["category_id"] == 90]
    content["images"].pop()
    write_files(tmp_path, {"a.json": json.dumps(content)})
    for id_ in LABELS:
        write_picture(tmp_path / f"{id_}.png", "any", int(id_))
    with pytest.raises(UserError, match=r"21 images without.*\n.*unannotated=negative"):
        coco(path=tmp_path / "a.json", image_size=8)
    stream = coco(path=tmp_path / "a.json", image_size=8, unannotated="negative")
    assert len(stream.provenance.origins) == 45
