"""The saved model: plain data, from which the network is rebuilt without any strategy's code."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rcl.base.errors import UserError
from rcl.base.tensor_files import load_tensors, save_tensors
from rcl.models.backbones import BackboneSpec
from rcl.models.heads import HeadSpec
from rcl.models.network import Network

MODEL_FORMAT = 2  # 1 had no timm backbone, no projection and no fit, and reads as it is


def save_model(
    net: Network,
    image_shape: tuple[int, ...],
    path: Path,
    *,
    needs_task: bool,
    fit: str = "stretch",
    decoding: Mapping[str, Any] | None = None,
) -> None:
    model = {
        "needs_task": needs_task,
        "backbone": asdict(net.backbone_spec),
        "head": asdict(net.head_spec),
        "class_names": list(net.class_names),
        "multi_label": net.multi_label,
        "preprocessing": {
            "image_shape": list(image_shape),
            "fit": fit,
            "decoding": dict(decoding or {}),
            "mean": net.mean.tolist(),
            "std": net.std.tolist(),
        },
        "weights": net.state_dict(),
    }
    save_tensors(model, path, MODEL_FORMAT)


def load_model(path: str | Path) -> Network:
    """The network in a run's model.pt, on the CPU and in eval mode."""
    model = load_tensors(Path(path).expanduser(), MODEL_FORMAT)
    if model["needs_task"]:
        raise UserError(
            f"{path} cannot predict alone, as its strategy must be told each image's task. "
            "The rest of its weights are in strategy.pt."
        )
    net = Network(
        BackboneSpec(**model["backbone"] | {"pretrained": None, "weights": None}),
        HeadSpec(**model["head"]),
        class_names=model["class_names"],
        multi_label=model["multi_label"],
        mean=model["preprocessing"]["mean"],
        std=model["preprocessing"]["std"],
        side=model["preprocessing"]["image_shape"][0],
    )
    net.load_state_dict(model["weights"])
    return net.eval()
