"""Pictures that new data shares with an earlier run, whose files may be gone."""

from collections.abc import Mapping
from contextlib import suppress

from rcl.base.errors import UserError
from rcl.data.images.cache import ImageCache
from rcl.data.images.copies import Picture, class_warnings, pairs_of_copies, split_warnings
from rcl.data.images.mapped import MappedImages
from rcl.data.images.sketch_file import Sketch, stacked
from rcl.data.images.sketches import copy_sets, sketch
from rcl.data.stream import Origin, Stream


def sketches_from_files(origins: Mapping[int, Origin], cache: ImageCache) -> dict[int, Sketch]:
    """For a run that kept none."""
    with suppress(UserError):  # these are only compared, so they need not be readable
        if origins:
            pixels, rows = cache.load([origin.file for origin in origins.values()])
            cells = sketch(MappedImages((pixels,), rows))
            return {n: Sketch(row.tobytes()) for n, row in zip(origins, cells, strict=True)}
    return {}


def earlier_copy_warnings(
    stream: Stream, origins: Mapping[int, Origin], sketches: Mapping[int, Sketch]
) -> list[str]:
    """`origins` and `sketches` are the earlier run's."""

    def picture(origin: Origin, label: int, mark: str = "") -> Picture:
        classes = stream.class_names[label : label + 1] if label >= 0 else ()
        return Picture(origin.file + mark, origin.split, classes)

    if not sketches:
        return []
    own = stream.provenance
    old = [picture(origins[n], s.label, " of the earlier run") for n, s in sketches.items()]
    new = [picture(own.origins[n], s.label) for n, s in own.sketches.items()]
    sets = copy_sets(stacked(sketches, own.sketches))
    across = pairs_of_copies(old + new, sets, first_new=len(old))
    labelled = [pair for pair in across if all(side.positive for side in pair)]
    # The earlier test images are scored again, so their own copies still flatter.
    lines = split_warnings(pairs_of_copies(old, sets[: len(old)]) + across)
    return lines + class_warnings(labelled, multi_label=False)
