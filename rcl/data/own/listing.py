"""What folders or a table say about their images, before any pixel is read. Free of torch."""

import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rcl.base.errors import UserError
from rcl.base.wording import some
from rcl.data.images.settings import DEFAULT_DECODING, Decoding

if TYPE_CHECKING:
    from rcl.data.known_pictures import KnownPictures

MAX_CLASSES = 10_000
MAX_CELLS = 500_000_000  # images times classes, as labels are held in full
DEFAULT_DOMAIN = "default"


class Entry(NamedTuple):
    """One image. An empty text means that the user did not say."""

    file: str  # from Listing.root
    positive: tuple[str, ...]
    unknown: tuple[str, ...] = ()  # the listing's other classes are absent
    split: str = ""
    task: str = ""
    domain: str = DEFAULT_DOMAIN
    group: str = ""
    crowds: tuple[str, ...] = ()  # classes whose tasks it joins, though it has no label of them


@dataclass(frozen=True, kw_only=True)
class Listing:
    path: Path
    root: Path
    entries: list[Entry]
    class_names: tuple[str, ...]  # sorted
    multi_label: bool
    sources: tuple[Path, ...]  # whose times change when an image is added or taken out
    remarks: tuple[str, ...] = ()  # those that begin with WARNING go into the record

    def __post_init__(self) -> None:
        images, classes = len(self.entries), len(self.class_names)
        if not images:
            raise UserError(f"{self.path} holds no image. Check the path.")
        if classes > MAX_CLASSES:
            raise UserError(
                f"{self.path} has {classes:,} classes, and the limit is {MAX_CLASSES:,}. "
                "Check that they are classes, and not the names of single images."
            )
        if images * classes > MAX_CELLS:
            raise UserError(
                f"{self.path} has {images:,} images of {classes:,} classes, and the limit of their "
                f"product is {MAX_CELLS:,}. Use fewer of either."
            )


def clean_name(name: str) -> str:
    """One spelling for what looks the same: any run of spaces, and an accent as macOS writes it."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def without_zero_fraction(text: str) -> str:
    """A whole number, as it was before a program wrote it as 3.0. But 3,000 and 3.000 stay."""
    return re.sub(r"^(-?\d+)[.,](0{1,2}|0{4,})$", r"\1", text)


def spelling_key(name: str) -> str:
    """The same for names that differ in capitals, width, separators or a closing full stop."""
    key = unicodedata.normalize("NFKC", name).casefold()
    key = "".join(letter for letter in key if unicodedata.category(letter) != "Cf")
    key = without_zero_fraction(key.rstrip(".,;\N{IDEOGRAPHIC FULL STOP}") or key)
    return re.sub(r"(?<=[^\W\d])[\s_]+(?=[^\W\d])|(?<=\d),(?=\d{3}\b)", "", key).replace("_", " ")


def refuse_lookalikes(
    names: Iterable[str], kind: str, where: Path, known: Collection[str] = ()
) -> None:
    """The `known` names are a model's, and are distinct from each other whatever they look like."""
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys([*known, *names]):
        spellings.setdefault(spelling_key(name), []).append(name)
    if alike := [
        " and ".join(map(repr, same))
        for same in spellings.values()
        if len(same) > 1 and same[-1] not in known
    ]:
        raise UserError(
            f"{where}: {some(alike)} may be one {kind} or several. "
            "Spell them alike, or give them clearly different names."
        )


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key by which task2 comes before task10."""
    parts = re.split(r"(\d{1,18})", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


@dataclass(frozen=True, kw_only=True)
class Earlier:
    class_names: tuple[str, ...]
    multi_label: bool
    image_size: int = 224
    channels: int = 3
    fit: str = "halfway"
    splits: Mapping[str, str] = field(default_factory=dict)  # by Origin.group and by Origin.digest
    files: Container[str] = ()  # the absolute paths by which a table may name images that are gone
    tasks: int = 0
    decoding: Decoding = DEFAULT_DECODING
    pictures: "KnownPictures | None" = None
