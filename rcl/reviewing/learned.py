"""All the images that a model has learned, in its own run and in those that it continues."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from rcl.data.images.cache import ImageCache
from rcl.data.images.mapped import Images, MappedImages
from rcl.data.images.sketch_file import labels_in
from rcl.data.images.sketches import copy_sets, pixels_in, sketch
from rcl.data.known_pictures import KnownPictures
from rcl.data.labels import Labels
from rcl.data.own.splits import linked_rows
from rcl.data.stream import Stream
from rcl.reviewing.findings import Picture


class Learned(NamedTuple):
    images: Images
    labels: Labels
    names: list[str]  # each image's file or, in a data set without files, its id
    groups: list[str]
    has_files: bool

    @classmethod
    def of_files(
        cls, known: KnownPictures, classes: int, cache_root: Path, *, multi_label: bool
    ) -> "Learned | None":
        """Those that are still in place, with their latest labels."""
        numbers = [n for n in known.origins if known.is_learned(n) and known.is_in_place(n)]
        if not numbers:
            return None
        cache = ImageCache(known.root, cache_root, **known.form._asdict())
        pixels, rows = cache.load([known.origins[number].file for number in numbers])
        return cls(
            MappedImages((pixels,), rows),
            labels_in([known.sketches[n] for n in numbers], classes, multi_label=multi_label),
            [str(known.file(number)) for number in numbers],
            [known.origins[number].group for number in numbers],
            has_files=True,
        )

    @classmethod
    def of_stream(cls, stream: Stream) -> "Learned":
        ids, own = stream.train.ids.tolist(), stream.provenance
        names = [
            str(own.root / own.origins[n].file) if own.origins else f"{stream.name}#{n}"
            for n in ids
        ]
        groups = [*map(own.group_of, ids)]
        return cls(stream.train.images, stream.train.labels, names, groups, bool(own.origins))

    def picture(self, row: int) -> Picture:
        name = self.names[row]
        return Picture(name, Path(name) if self.has_files else self.images[row : row + 1][0])

    def units(self) -> Tensor:
        """A number for each image, which its group and its copies share."""
        sets = copy_sets(sketch(self.images), pixels_in(self.images))
        units = torch.zeros(len(sets), dtype=torch.int64)
        for number, rows in enumerate(linked_rows(self.groups, sets)):
            units[rows] = number
        return units
