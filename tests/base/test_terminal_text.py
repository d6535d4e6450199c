from rcl.base.wording import condensed, printable_lines


def test_control_characters_are_spelt_out_and_other_scripts_stay():
    assert printable_lines("a\x1b[2J\r\x9b\u202eb\n猫 é") == "a\\x1b[2J\\r\\x9b\\u202eb\n猫 é"


def test_many_lines_of_one_kind_become_one_and_the_others_stay():
    many = [
        f"Class {name} of task {n} has no defined auroc, and is left out of those means."
        for n in range(50)
        for name in ("cat", "Pleural Effusion")
    ]
    few = [f"12 {split} images are copies of training images." for split in ("val", "test")]
    lines = condensed([few[0], *many, few[1], "No class has a defined ap."])
    assert lines == [*few, f"{many[0]} (And 99 more of this kind.)", "No class has a defined ap."]
