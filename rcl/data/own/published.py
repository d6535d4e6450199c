"""A published data set that the user has to fetch: where it lies, and whether it is whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rcl.base.errors import UserError
from rcl.data.location import find_data_root
from rcl.data.own.listing import Listing


@dataclass(frozen=True, kw_only=True)
class PublishedSet:
    title: str
    folders: tuple[str, ...]  # under data_root, where it may lie
    images: tuple[int, ...]  # the counts of a whole copy. Empty: they vary
    source: str
    other: str = "another copy"  # what dataset.path is for

    def find(self, path: str | Path | None, data_root: str | Path | None) -> Path:
        if path is not None:
            given = Path(path).expanduser().absolute()
            if not given.exists():
                raise UserError(f"dataset.path={given} does not exist. Check the path.")
            return given
        places = [find_data_root(data_root).absolute() / folder for folder in self.folders]
        if found := [place for place in places if place.is_dir()]:
            return found[0]
        raise self.refusal(f"{self.title} is not at {places[0]}.")

    def check_whole(self, listing: Listing) -> None:
        root = str(listing.root)
        # A Path for each of 100,000 images would take seconds.
        present = sum(os.path.isfile(f"{root}/{e.file}") for e in listing.entries)  # noqa: PTH113
        if self.images and present not in self.images:
            raise self.refusal(
                f"{root} has {present:,} of the {self.images[0]:,} images of {self.title}."
            )

    @contextmanager
    def pointing_to_source(self, *, is_published: bool) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            if not is_published:
                raise
            raise self.refusal(
                str(error).splitlines()[0].split(". ")[0].rstrip(".") + "."
            ) from error

    def refusal(self, cause: str) -> UserError:
        return UserError(
            f"{cause}\nGet {self.source}, and unpack into data_root as {self.folders[0]}. "
            f"For {self.other}, give dataset.path."
        )
