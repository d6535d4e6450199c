"""Make sure that the saved model is the model that was scored."""

from typing import Any

import torch
from torch import Tensor

from rcl.base.errors import UserError, first_line, is_out_of_memory
from rcl.base.parts import Part
from rcl.features.frozen import share_cache
from rcl.models.addition import described_additions
from rcl.models.saved import network_from
from rcl.models.trusted import TrustedCode
from rcl.training.learner import Learner

COMPARED_IMAGES = 64  # of each domain
TOLERANCES = {"fp32": 1e-4, "bf16": 2e-2}  # of the logits' size. A GPU's sums vary in their order
REMEDY = "Put all that decides a prediction into the network, with net.add or a head of your own."


def refusal_of(model: dict[str, Any], learner: Learner, *, exact: bool = False) -> str | None:
    """Rebuild the network from its record alone, and compare it with the strategy's `predict`."""
    net, strategy = learner.net, learner.strategy
    if strategy.needs_task:
        return None
    parts = [spec.part for spec in (net.backbone_spec, net.head_spec) if spec.part]
    for addition, (_, settings) in zip(
        net.additions, described_additions(model["weights"]), strict=False
    ):
        parts.append(Part.of(type(addition), **settings))
    try:
        saved = network_from(model, TrustedCode(parts=parts)).to(learner.hardware.device)
    except (UserError, RuntimeError, TypeError, ValueError) as error:
        if is_out_of_memory(error):
            return None  # a finished run is worth more than this check
        cause = (
            " ".join(str(error).split())[:200] if "state_dict" in str(error) else first_line(error)
        )
        return f"The saved model cannot be rebuilt as it was trained ({cause}). {REMEDY}"
    saved.bf16, saved.pass_size = net.bf16, net.pass_size
    share_cache(net, saved)
    for examples in learner.stream.scored.values():
        if not len(examples):
            continue
        rows = torch.linspace(0, len(examples) - 1, COMPARED_IMAGES).long().unique()
        images = examples[rows].images.to(learner.hardware.device)
        with torch.no_grad():
            scored, stored = strategy.predict(images), saved.score(images)
        if not predict_alike(scored.float(), stored, learner, exact):
            name = type(strategy).__name__
            return f"The saved model does not predict as {name} did when it was scored. {REMEDY}"
    return None


def predict_alike(scored: Tensor, stored: Tensor, learner: Learner, exact: bool) -> bool:
    """Unless `exact`, a single-label image needs only the same order of its classes."""
    seen, share = learner.strategy.seen.cpu(), TOLERANCES[learner.hardware.precision]
    scored, stored = scored.cpu()[:, seen], stored.cpu()[:, seen]
    tolerance = share * float(stored.abs().median())
    if torch.allclose(scored, stored, rtol=share, atol=tolerance):
        return True
    if exact or learner.net.multi_label:
        return False
    rises = scored.gather(1, stored.argsort(1)).diff(dim=1)
    return bool((rises >= 0).all() and (rises[:, -1:] > 0).all())
