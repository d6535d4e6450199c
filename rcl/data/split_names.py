"""The splits, and what people call them. Free of torch."""

import re

SPLITS = ("train", "val", "test")
UNUSED = "unused"  # the split of a held-out image whose picture an earlier split has
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def bare_name(name: str) -> str:
    """Of a file or a folder that may name a split, as Train_set and val2017 do."""
    return re.sub(r"[\d\s_-]+|(set|split|list)$", "", name.lower())


def split_named(name: str) -> str:
    return SPLIT_NAMES.get(bare_name(name), "")
