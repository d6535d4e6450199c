"""Classes that are known by their names, and the directions of all names in a ledger."""

import numpy as np
import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.classifier.contents import Contents
from rcl.data.messages import WARNING
from rcl.models.class_texts import class_text, directions_of


def texts_of(contents: Contents) -> list[str]:
    roster = contents.roster
    return [class_text(name, roster.version.descriptions) for name in roster.class_names]


def read_new_names(contents: Contents) -> list[str]:
    """Returns what to tell. A class with images can do without its name, until a later edit."""
    ledger, version = contents.ledger, contents.roster.version
    known = ledger.texts(version.embedder)
    new = [text for text in dict.fromkeys(texts_of(contents)) if text not in known]
    if not new or not contents.embedder["reads_names"]:
        return []
    try:
        directions = directions_of(contents.embedder["recipe"]["backbone"]["model"], new)
    except UserError as error:
        cause = str(error).splitlines()[0].replace("backbone.model=", "")
        if any(class_text(name, version.descriptions) in new for name in version.named):
            raise UserError(f"A new name needs the text encoder. {cause}") from error
        return [f"{WARNING}new names do not count yet, for lack of the text encoder. {cause}"]
    ledger.add_texts(version.embedder, new, directions.numpy())
    return []


def name_directions(contents: Contents) -> Tensor | None:
    """A row for each class, which is 0 if its name has not been read."""
    known = contents.ledger.texts(contents.roster.version.embedder)
    if not known:
        return None
    unread = np.zeros_like(next(iter(known.values())))
    return torch.from_numpy(np.stack([known.get(text, unread) for text in texts_of(contents)]))
