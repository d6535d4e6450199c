"""Training images that come again. The latest label wins, and a picture counts once."""

from dataclasses import replace

import torch

from rcl.base.wording import counted
from rcl.buffers.storage import Buffer
from rcl.data.images.mapped import MappedImages
from rcl.data.images.sketch_file import Sketch, labels_in
from rcl.data.images.sketches import copy_sets, pixels_in, sketch
from rcl.data.known_pictures import Copies, KnownPictures
from rcl.data.stream import Stream


def with_repeats(
    stream: Stream, known: KnownPictures, copies: Copies
) -> tuple[Stream, dict[int, Sketch]]:
    """The stream, and the earlier sketches. Each repeated one hands its labels to the new one."""
    own, train, sketches = stream.provenance, stream.train, dict(known.sketches)
    ids = train.ids.tolist()
    digests = {own.origins[number].digest for number in ids}
    rows = {
        number: row
        for number, row in copies.known.items()
        if row < len(train) and known.is_learned(number)
        # Sketches alone are too coarse to take a label back.
        if known.origins[number].digest in digests or known.is_in_place(number)
    }
    if not rows:
        return stream, sketches
    again, kind = train[torch.tensor([*rows.values()])], {"multi_label": stream.multi_label}
    before = labels_in([sketches[number] for number in rows], len(stream.class_names), **kind)
    new = dict(own.sketches)
    for number, row in rows.items():
        new[ids[row]] = new[ids[row]].overruled(*sketches[number][1:])
        sketches[number] = Sketch(sketches[number].cells)

    learned = stream.with_provenance(sketches={n: Sketch(b"") for n in ids}).learned_sketches()
    now = labels_in([learned[ids[row]] for row in rows.values()], len(stream.class_names), **kind)
    repeats = replace(again, labels=before.only(now.known))
    corrected = int((repeats.labels.known & (before.positive != now.positive)).any(1).sum())
    remark = f"Learned before: {counted(len(rows), 'image')}, {corrected:,} with other labels."
    stream = replace(stream, past=stream.past._replace(repeats=repeats))
    return stream.with_provenance(sketches=new).telling(remark), sketches


def correct_exemplars(buffer: Buffer, stream: Stream) -> None:
    """Give each exemplar that comes again its latest labels."""
    if not len(buffer) or not stream.past.repeats:
        return
    again = stream.train[torch.isin(stream.train.ids, stream.past.repeats.ids)]
    stored = buffer.stored
    images = MappedImages.cat(again.images, stored.images)
    rows = torch.tensor(copy_sets(sketch(images), pixels_in(images))[len(again) :])
    latest = again.labels[rows.clamp_max(len(again) - 1)].only(rows[:, None] < len(again))
    buffer.relabel(stored.labels.overruled(latest.to(buffer.device)))
