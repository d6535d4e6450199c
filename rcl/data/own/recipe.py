"""The settings that folders and tables share. Free of torch, for config checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rcl.base.errors import UserError
from rcl.base.rules import check_choice, check_literal_fields, check_range
from rcl.data.images.settings import READER_VERSION, Decoding
from rcl.data.own.choice import ClassChoice
from rcl.data.own.tasks import TaskSetting
from rcl.data.task_split import check_class_order, check_ratio

USUAL_VAL_SHARE = 0.1
PUBLISHED: dict[str, Any] = {"fit": "stretch", "group_copies": False, "is_published": True}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    tasks: TaskSetting = None  # None: the table's task column, else one task for each domain
    overlap: bool = True  # a multi-label image joins all of its tasks, and not one
    class_order: str | None = None  # by_name. None: from the most to the least frequent
    class_order_seed: int | None = None  # instead, a random order
    scored: Literal["all", "with_seen_class"] = "all"  # of a multi-label stream's test images
    fits_thresholds: bool = True  # and so needs validation images
    validates: bool | None = None  # whether training reads them. None: if it fits thresholds
    is_published: bool = False  # a benchmark, whose protocol is not the user's to mend
    image_size: int = 224
    channels: Literal[1, 3] = 3
    fit: Literal["halfway", "fill", "pad", "crop", "stretch"] = "halfway"
    window: Sequence[float] | None = None  # these two are those of Decoding
    percentiles: Sequence[float] | None = None
    exclude_classes: Sequence[str] | None = None  # and these of ClassChoice
    min_images: int | None = None
    test_share: float = 0.2
    val_share: float | None = None  # None: USUAL_VAL_SHARE, if the run uses validation images
    dicom_patients: bool = True  # a DICOM file's patient is its group, unless a table gives one
    group_copies: bool = True  # a picture and its copies are in one split, and train once
    imbalance_ratio: float | None = None
    split: str = "test"
    seed: int = 0
    reader_version: int = READER_VERSION

    def __post_init__(self) -> None:
        check_literal_fields("dataset", self)
        check_choice("split", self.split, ["test", "val"])
        check_range("dataset.image_size", self.image_size, at_least=8, at_most=1024)
        for split, share in self.shares.items():
            check_range(f"dataset.{split}_share", share, at_least=0, below=1)
        if sum(self.shares.values()) >= 1:
            raise UserError("dataset.test_share and val_share leave no training image. Lower them.")
        if self.class_order is not None:
            check_choice("dataset.class_order", self.class_order, ["by_name"])
        check_class_order(None, self.class_order_seed, 0)
        if self.imbalance_ratio is not None:
            check_ratio(self.imbalance_ratio)
        check_choice("dataset.group_copies", self.group_copies, [True, False])
        check_choice("dataset.overlap", self.overlap, [True, False])
        _ = self.decoding, self.choice  # which check themselves

    @property
    def decoding(self) -> Decoding:
        version = self.reader_version
        return Decoding(window=self.window, percentiles=self.percentiles, version=version)

    @property
    def choice(self) -> ClassChoice:
        return ClassChoice(exclude_classes=self.exclude_classes, min_images=self.min_images)

    @property
    def shares(self) -> dict[str, float]:
        val_share = USUAL_VAL_SHARE if self.val_share is None else self.val_share
        return {"test": self.test_share, "val": val_share}

    def keeps_drawn_validation(self, *, multi_label: bool) -> bool:
        if self.val_share is not None or self.split == "val":
            return True
        return multi_label and self.fits_thresholds if self.validates is None else self.validates
