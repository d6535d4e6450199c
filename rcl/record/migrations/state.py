"""The weights and the strategies' state of release 0.1. It calls tensors' methods, and no torch."""

import json
from typing import Any

from rcl.base.parts import registered_name

State = dict[str, Any]

RENAMED_ADDITIONS = {"FourTurns": "FourRotations", "MeanOfTurns": "MeanOfRotations"}
BELOW_ANY_COSINE, MASKED_LOGIT = -2.0, -1e9  # as those heads scored a class without a mean


def migrate_weights(weights: State, *, has_own_head: bool = False) -> State:
    migrated = {
        name: described_anew(tensor) if is_description(name) else tensor
        for name, tensor in weights.items()
    }
    if has_own_head:
        return migrated
    head = {n.removeprefix("head."): migrated.pop(n) for n in weights if n.startswith("head.")}
    return migrated | {f"head.{name}": tensor for name, tensor in with_readout(head).items()}


def is_description(name: str) -> bool:
    return name.startswith("additions.") and name.split(".")[2:] == ["description"]


def described_anew(description: Any) -> Any:
    """An addition was described by its import path."""
    path, settings = json.loads(bytes(description.tolist()))
    name = registered_name(path)
    text = json.dumps([RENAMED_ADDITIONS.get(name, name), settings])
    return description.new_tensor(list(text.encode()))


def with_readout(head: State) -> State:
    """Four kinds of head, known by their tensors, each had a readout or a projection of its own."""
    if head.keys() == {"weight", "bias", "projection"}:
        head["feature_map.projection"] = head.pop("projection")
    elif head.keys() == {"weight", "scale", "projection", "readout"}:
        head["readout.feature_map.projection"] = head.pop("projection")
        head["readout.weight"] = head.pop("readout")
        head["readout.bias"] = head["weight"].new_zeros(len(head["weight"]))
    elif head.keys() == {"weight", "bias", "means"}:
        means = head["readout.weight"] = head.pop("means")
        head["readout.bias"] = BELOW_ANY_COSINE * ~means.any(1) * means.any()
    elif head.keys() == {"weight", "means", "directions"}:
        directions = head["readout.weight"] = head.pop("directions")
        offsets = -(head["means"] * directions).sum(1) / 2
        offsets = offsets.masked_fill(~head["means"].any(1), MASKED_LOGIT)
        head["readout.bias"] = offsets * directions.any()
    return head


def migrate_strategy(state: State, tasks: int, *, multi_label: bool) -> State:
    """`tasks` have been learned."""
    state = {name: migrate_weights(x) if is_network(x) else x for name, x in state.items()}
    if isinstance(sums := state.get("regression"), dict) and sums.keys() <= {"gram", "moments"}:
        state["moments"] = regression_moments(state.pop("regression"))
    elif getattr(state.get("counts"), "shape", ())[::2] == (2, 1) and "sums" in state:
        state["moments"] = side_moments(state, tasks, multi_label=multi_label)
    return state


def is_network(state: Any) -> bool:
    return isinstance(state, dict) and any(str(name).startswith("backbone.") for name in state)


def regression_moments(sums: State) -> State:
    """Of air, l3a and ranpac_adapter. They kept no total weights, and their solver reads none."""
    if not sums:
        return {}
    gram, by_class = sums["gram"], sums["moments"].T.contiguous()
    return {
        "images": 1.0,
        "mean": gram.new_zeros(len(gram)),
        "scatter": gram,
        "sums": by_class[:, None],
        "counts": gram.new_zeros(len(by_class), 1),
    }


def side_moments(state: State, tasks: int, *, multi_label: bool) -> State:
    """Of ncm and ranpac, taken out of their state."""
    sums, counts = state.pop("sums"), state.pop("counts")
    moments = {"sums": sums.transpose(0, 1).contiguous(), "counts": counts[:, :, 0].T.contiguous()}
    gram, images = state.pop("gram", None), state.pop("images", 0)
    if gram is None:
        return moments | {"images": int(counts.sum(0).max())}
    if counts.any() and not images:
        # The first release summed the means of each task's images, or of each class's.
        if multi_label:
            images = tasks * int(counts.sum(0).max())
            gram = gram * images / tasks
        else:
            images, means = int(counts[0].sum()), sums[0] / counts[0].clamp_min(1)
            usual = images / int((counts[0] > 0).sum())
            gram = (usual * gram).addmm(means.T, (counts[0] - usual) * means)
    return moments | {"images": images, "mean": gram.new_zeros(len(gram)), "scatter": gram}
