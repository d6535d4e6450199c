import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from digit_files import DIGITS, write_digit
from kept import TINY, assert_same, fit_of, name_of, rows_of, table
from pictures import photograph, write_classes, write_dicom, write_table
from PIL import Image
from sklearn.metrics import balanced_accuracy_score
from toys import slow_but

from rcl.classifier.kept import KeptModel


def write_state(file, state, multi_label):
    """`state` has each digit's classes, and in a multi-label table those that are known."""
    if not multi_label:
        return table(file, state, group=lambda row: row % 23)
    names = sorted({name for cells in state.values() for name in cells})
    lines = [
        [write_digit(".", row).absolute(), row % 23, *(cells.get(name, "") for name in names)]
        for row, cells in state.items()
    ]
    return write_table(file, ["path", "group", *names], *lines)


@pytest.mark.parametrize("multi_label", [False, True], ids=["single", "multi"])
@pytest.mark.parametrize("seed", slow_but(range(8), 0, 1))
def test_after_any_edits_it_equals_a_model_made_at_once(rcl, seed, multi_label):
    random, names, pool = np.random.RandomState(seed), ["a", "b", "c", "d"], rows_of(0, 1, 2, 3)
    state, sources = {}, {}

    def learn(step):
        rows = random.choice(pool, 40, replace=False).tolist()
        if multi_label:
            shown = random.choice(names, 2, replace=False)
            said = {row: {name: random.randint(2) for name in shown} for row in rows}
            state.update({row: state.get(row, {}) | said[row] for row in rows})
        else:
            said = {row: str(random.choice(names)) for row in rows}
            state.update(said)
        sources.update({row: step for row in rows if row not in sources})
        rcl("learn", "m", write_state(f"{step}.csv", said, multi_label), "--source", step, *TINY)

    def drop(rows):
        for row in list(rows):
            del state[row], sources[row]

    def forget(step):
        rows = random.choice([*state], 5, replace=False).tolist()
        rcl("forget", "m", *(write_digit(".", row) for row in rows))
        drop(rows)

    def forget_group(step):
        group = random.choice([*state]) % 23
        rcl("forget", "m", "--group", group)
        drop(row for row in state if row % 23 == group)

    def forget_source(step):
        if len({*sources.values()}) > 1:
            source = random.choice([*sources.values()])
            rcl("forget", "m", "--source", source)
            drop(row for row in state if sources[row] == source)

    def rename(step):
        present = sorted({n for x in state.values() for n in (x if multi_label else [x])})
        old = str(random.choice(present))
        new = str(random.choice([*{*present} - {old}, f"new{step}"][-2:])) if present[1:] else "z"
        rcl("rename", "m", old, new)
        names[:] = [*{new if name == old else name for name in names}, f"more{step}"]
        names.sort()
        for row, cells in state.items():
            if not multi_label:
                state[row] = new if cells == old else cells
                continue
            both = [cells.pop(name, None) for name in (old, new) if name in present]
            if 1 in both or None not in both:
                cells[new] = int(1 in both)

    learn(0)
    for step in range(1, 9):
        random.choice([learn, learn, forget, forget_group, forget_source, rename])(step)
    final = write_state("all.csv", dict(reversed(state.items())), multi_label)
    columns = final.read_text().splitlines()[0].removeprefix("path,group,")
    rcl("learn", "once", final, *TINY, *["--table", f"class_columns={columns}"] * multi_label)
    assert_same("m", "once")


def test_the_estimate_holds_on_fresh_images_and_a_test_split_is_only_scored(rcl):
    pool = np.random.RandomState(0).permutation(rows_of(2, 3, 5, 8, 9, count=170)).tolist()
    train, fresh = pool[:250], pool[250:]
    out = rcl("learn", "m", table("train.csv", train), *TINY)
    estimate = fit_of("m").held_out.balanced_accuracy(multi_label=False)
    assert f"Balanced accuracy {estimate} on 250 held-out images." in out
    answers = rcl.answers("m", *(write_digit(".", row) for row in fresh))
    score = balanced_accuracy_score([*map(name_of, fresh)], [a["prediction"] for a in answers])
    assert 0.7 < estimate.low < score < estimate.high

    out = rcl("learn", "m", table("test.csv", fresh, split=lambda row: "test"))
    assert_same("m@1", "m@2")
    assert f"Balanced accuracy {score:.3f} (" in out
    rcl("learn", "m", table("fix.csv", {fresh[0]: name_of(train[0]), fresh[1]: "new"}))
    assert_same("m@1", "m@3")


def test_a_test_images_group_is_never_trained_on_unless_the_user_says_so(rcl):
    rcl("learn", "m", table("a.csv", rows_of(0, 1)), *TINY)
    (first, second, third), patient = rows_of(0, start=30, count=3), lambda row: "p1"
    rcl("learn", "m", table("b.csv", [first], split=lambda row: "test", patient=patient))
    rcl("learn", "m", table("c.csv", [second], patient=patient))
    assert (fit_of("m").sizes, fit_of("m").tested.images) == ([30, 30], 2)
    out = rcl("learn", "m", table("d.csv", [third], split=lambda row: "train", patient=patient))
    assert "Not scored, as their pictures or groups are trained on: 1 test image." in out
    assert fit_of("m").tested.images == 0


def test_reading_a_folder_again_undoes_no_correction_and_no_renaming(rcl):
    write_classes("photos", {"cat": 6, "dog": 6})
    rcl("learn", "m", "photos", *TINY)
    assert "Nothing has changed since version 1." in rcl("learn", "m", "photos")
    out = rcl("learn", "m", write_table("fix.csv", ["path", "label"], ["photos/cat/0.png", "dog"]))
    assert "Corrected 1 image." in out
    rcl("rename", "m", "cat", "kitten")
    write_classes("photos", {"cat": 1}, first=6)
    out = rcl("learn", "m", "photos")
    assert "Kept the later labels of 1 image" in out
    assert (fit_of("m").class_names, fit_of("m").sizes) == (["dog", "kitten"], [7, 6])

    Path("photos/dog/1.png").rename("photos/cat/moved.png")
    rcl("learn", "m", "photos")
    assert fit_of("m").sizes == [6, 7]
    rcl("learn", "m", "photos", "--overrule")
    rcl("learn", "once", "photos", *TINY)
    assert_same("m", "once")


def test_labels_are_corrected_after_the_files_are_gone(rcl):
    write_classes("photos", {"cat": 4, "dog": 4})
    rcl("learn", "m", "photos", *TINY)
    shutil.rmtree("photos")
    write_classes("elsewhere/photos", {"cat": 1}, first=50)
    Path("elsewhere/photos/cat/50.png").rename("elsewhere/photos/cat/0.png")  # a namesake
    rcl("learn", "m", write_table("fix.csv", ["path", "label"], ["photos/cat/0.png", "dog"]))
    assert fit_of("m").sizes == [3, 5]


def test_a_new_picture_at_an_old_path_is_one_more(rcl):
    write_classes("inbox", {"cat": 3, "dog": 3})
    rcl("learn", "m", "inbox", *TINY)
    write_classes("other", {"cat": 1}, first=9)
    Path("other/cat/9.png").replace("inbox/cat/0.png")
    assert "Added 1 image." in rcl("learn", "m", "inbox")


@pytest.mark.parametrize("original_stays", [True, False])
def test_a_copy_counts_once_whenever_it_comes(rcl, original_stays):
    for number in range(12):
        Path("photos", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        photograph(number).save(f"photos/{'ab'[number % 2]}/{number}.png")
    rcl("learn", "m", "photos", "--backbone", "convnet", "--image-size", 32)
    if not original_stays:
        shutil.rmtree("photos")
    Path("later/a").mkdir(parents=True)
    photograph(0).save("later/a/again.jpg", quality=90)
    photograph(1).save("later/a/disputed.jpg", quality=90)
    out = rcl("learn", "m", "later")
    assert "Not counted, as copies of others: 1 image." in out
    assert "copies of 1 picture have labels that contradict each other" in out
    assert "Forgot 2 images." in rcl("forget", "m", "later/a/disputed.jpg")


def test_the_same_pixels_in_another_file_correct_the_label(rcl):
    write_classes("photos", {"cat": 4, "dog": 4})
    rcl("learn", "m", "photos", *TINY)
    Path("later/dog").mkdir(parents=True)
    Image.open("photos/cat/0.png").save("later/dog/0.bmp")
    rcl("learn", "m", "later")
    assert fit_of("m").sizes == [3, 5]


def test_a_file_in_two_classes_is_left_out_and_named(rcl):
    write_classes("photos", {"cat": 4, "dog": 4})
    shutil.copy("photos/cat/0.png", "photos/dog/twin.png")
    assert "twin.png" in rcl("learn", "m", "photos", *TINY)
    assert fit_of("m").sizes == [3, 4]


def test_hidden_labels_stay_unknown_and_absent_ones_are_taken_away(rcl):
    rows = rows_of(0, 1, 2)
    first = {row: "round|even" if DIGITS.target[row] == 0 else "No Finding" for row in rows}
    rcl("learn", "m", table("first.csv", first), *TINY)
    out = rcl("learn", "m", table("second.csv", dict.fromkeys(rows_of(1), "thin")))
    assert "Extended the labels of 30 images." in out
    assert fit_of("m").held_out.counts[:, [1, 3]].tolist() == [[30, 60], [30, 60], [30, 0]]
    out = rcl("learn", "m", table("joined.csv", {rows[0]: "round"}))
    assert "never name the class: even" in out
    rcl("learn", "m", table("fix.csv", {rows[0]: "round"}, absent_labels=lambda row: "even"))
    assert fit_of("m").sizes == [29, 30, 30]


def test_annotations_are_learned(rcl):
    rows = rows_of(0, 1, count=6)
    Path("voc/Annotations").mkdir(parents=True)
    Path("voc/JPEGImages").mkdir()
    for row in rows:
        shutil.copy(write_digit(".", row), "voc/JPEGImages")
        objects = f"<object><name>d{DIGITS.target[row]}</name></object>"
        Path(f"voc/Annotations/{row}.xml").write_text(f"<annotation>{objects}</annotation>")
    coco = {
        "images": [{"id": row, "file_name": f"images/{row}.png"} for row in rows],
        "annotations": [{"image_id": row, "category_id": int(DIGITS.target[row])} for row in rows],
        "categories": [{"id": digit, "name": f"d{digit}"} for digit in (0, 1)],
    }
    Path("coco.json").write_text(json.dumps(coco))
    rcl("learn", "of_voc", "voc", *TINY)
    rcl("learn", "of_coco", "coco.json", *TINY)
    assert_same("of_voc", "of_coco")
    assert (fit_of("of_voc").multi_label, fit_of("of_voc").sizes) == (True, [6, 6])


def test_another_backbone_embeds_what_is_there_and_names_the_rest(rcl):
    write_classes("photos", {"cat": 5, "dog": 5})
    rcl("learn", "m", "photos", *TINY)
    before = rcl.answers("m", "photos/dog")
    Path("photos/cat/0.png").unlink()
    out = rcl("learn", "m", "--image-size", 16)
    assert str(Path("photos/cat/0.png").absolute()) in out
    rcl("learn", "once", "photos", "--backbone", "convnet", "--image-size", 16)
    assert_same("m", "once")
    assert rcl.answers("m@1", "photos/dog") == before
    shutil.rmtree("photos")
    assert "is still in place" in rcl.refusal("learn", "m", "--image-size", 24)


def test_deep_images_take_their_contrast_and_patients_from_the_files(rcl):
    random = np.random.RandomState(0)
    Path("scans").mkdir()
    for number in range(12):
        values = random.randint(100, 150, (8, 8)).astype(np.uint16) + 40 * (number % 2)
        file = Path("scans", "ab"[number % 2], f"{number}.dcm")
        write_dicom(file, values, PatientID=f"p{number // 4}")
    rcl("learn", "m", "scans", *TINY)
    assert KeptModel("m").form.decoding.value_range == pytest.approx([100, 189], abs=2)
    assert "Forgot 4 images." in rcl("forget", "m", "--group", "p1")


def test_a_sensitivity_is_met_and_lasts_through_edits(rcl):
    pool = np.random.RandomState(0).permutation(rows_of(3, 8, 9, count=170)).tolist()
    rcl("learn", "m", table("a.csv", pool[:150]), *TINY)
    assert "Give --sensitivity" in rcl.refusal("calibrate", "m")
    rcl("calibrate", "m", "--sensitivity", "eight=0.9")
    rcl("rename", "m", "eight", "8")
    out = rcl("learn", "m", table("b.csv", pool[150:300]))
    assert "A sensitivity of at least 0.9, with 95% confidence" in out
    eights = [write_digit(".", row) for row in pool[300:] if DIGITS.target[row] == 8]
    found = ["8" in answer["prediction"].split("|") for answer in rcl.answers("m", *eights)]
    assert np.mean(found) >= 0.9
    assert fit_of("m").has_threshold.tolist() == [True, False, False]
    rcl("calibrate", "m", "--reset")
    assert not fit_of("m").has_threshold.any()


def test_shares_move_the_probabilities_by_bayes_rule(rcl):
    rcl("learn", "m", table("a.csv", rows_of(3, 8)), *TINY)
    rcl("calibrate", "m", "--shares", "eight=0.2")
    shifts = fit_of("m@2").bias - fit_of("m@1").bias
    assert float(shifts[0] - shifts[1]) == pytest.approx(np.log(0.2 / 0.8), abs=1e-4)


def test_the_history_lists_each_version_and_its_sources(rcl):
    rcl("learn", "m", table("a.csv", rows_of(2, 4)), *TINY, "--source", "ward")
    rcl("rename", "m", "two", "four")
    lines = rcl("history", "m").splitlines()
    assert [line.split()[3:5] for line in lines[1:3]] == [["60", "2"], ["60", "1"]]
    assert lines[2].endswith("Joined two to four")
    assert lines[-1] == "Sources: ward (60 images)"
    assert "\ntwo " in rcl("history", "m@1")
    assert "It has 1 to 2." in rcl.refusal("predict", "m@3", "images")
    assert "cannot change" in rcl.refusal("rename", "m@1", "four", "x")


def test_features_that_are_read_in_parts_give_the_same_model(rcl, monkeypatch):
    labels = table("a.csv", {row: f"{name_of(row)}|c{row % 2}" for row in rows_of(2, 4, count=70)})
    rcl("learn", "loaded", labels, *TINY)
    monkeypatch.setattr("rcl.classifier.contents.MOST_LOADED", 0)
    rcl("learn", "streamed", labels, *TINY)
    assert_same("loaded", "streamed")
