"""How far the labels that a strategy inferred agree with the hidden truth."""

import torch

from rcl.data.examples import Examples
from rcl.data.labels import INFERRED, Labels

Agreement = dict[str, float | None] | None


def agreement(ids: torch.Tensor, labels: Labels, source: Examples) -> Agreement:
    """Over the inferred cells whose truth `source` has. None if there is no such cell."""
    ids, labels = ids.cpu(), labels.to(torch.device("cpu"))
    present = torch.isin(ids, source.ids)
    ordered, rows = source.ids.sort()
    labels, truth = labels[present], source.labels[rows[torch.searchsorted(ordered, ids[present])]]
    cells = (labels.states == INFERRED) & truth.known
    if not cells.any():
        return None
    claimed, true = labels.positive[cells], truth.positive[cells]
    hits = int((claimed & true).sum())
    return {
        "cells": int(cells.sum()),
        "precision": hits / int(claimed.sum()) if claimed.any() else None,
        "recall": hits / int(true.sum()) if true.any() else None,
    }
