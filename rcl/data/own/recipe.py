"""The settings that folders and tables share. Free of torch, for config checks."""

from dataclasses import dataclass
from typing import Literal

from rcl.base.errors import UserError
from rcl.base.rules import check_choice, check_literal_fields, check_range
from rcl.data.imbalance import check_ratio
from rcl.data.own.tasks import TaskSetting


@dataclass(frozen=True, kw_only=True)
class Recipe:
    tasks: TaskSetting = None  # None: the table's task column, else one task for each domain
    image_size: int = 224
    channels: Literal[1, 3] = 3
    fit: Literal["stretch", "crop", "pad"] = "stretch"
    test_share: float = 0.2
    val_share: float = 0.1
    dicom_patients: bool = True  # a DICOM file's patient is its group, unless a table gives one
    imbalance_ratio: float | None = None
    split: str = "test"
    seed: int = 0

    def __post_init__(self) -> None:
        check_literal_fields("dataset", self)
        check_choice("split", self.split, ["test", "val"])
        check_range("dataset.image_size", self.image_size, at_least=8, at_most=1024)
        for split, share in self.shares.items():
            check_range(f"dataset.{split}_share", share, at_least=0, below=1)
        if self.test_share + self.val_share >= 1:
            raise UserError("dataset.test_share and val_share leave no training image. Lower them.")
        if self.imbalance_ratio is not None:
            check_ratio(self.imbalance_ratio)

    @property
    def shares(self) -> dict[str, float]:
        return {"test": self.test_share, "val": self.val_share}
