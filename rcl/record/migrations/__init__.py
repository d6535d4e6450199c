"""The one door for stored data: each file is brought to the present format as it is opened.

Nothing else in rcl knows what an earlier release wrote. The files themselves are never changed.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rcl.base.files import DamagedFileError, read_json
from rcl.base.parts import registered_name
from rcl.base.settings import BATCHES_PER_PASS, MAX_PASS_SIZE
from rcl.record.migrations.settings import migrate_config
from rcl.record.migrations.state import migrate_strategy, migrate_weights

Record = dict[str, Any]

RESULT_FORMAT = 1
MANIFEST_FORMAT = 1
MODEL_FORMAT = 7
STATE_FORMAT = 2
CHECKPOINT_FORMAT = 3
SKETCHES_FORMAT = 2
PREDICTIONS_FORMAT = 1
LEDGER_FORMAT = 2
SUMS_FORMAT = 2
# The data sets whose files an earlier release read by other rules.
VERSIONED_READERS = ("folder", "table", "chest_xray", "voc", "coco", "preset")


def migrate_result(result: Record) -> Record:
    return result | {"config": migrate_config(result["config"])}


def reader_settings(manifest: Record, dataset: Mapping[str, Any]) -> Record:
    """What makes a reader give the data that it gave when this run began."""
    if registered_name(dataset["_target_"]) not in VERSIONED_READERS:
        return {}
    return {"reader_version": manifest.get("reader_version", 1)}


def migrate_model(model: Record, file: Path) -> Record:
    if model["format"] == MODEL_FORMAT:
        return model
    if model["format"] < 5:
        model = self_contained(model, file)
    if model["format"] < 6:
        model = with_folds(model)
    return model | {"scored_with": model["scored_with"] | {"int8": False}}


def with_folds(model: Record) -> Record:
    calibration, novelty = model["calibration"], model["novelty"]
    if calibration:
        calibration = calibration | {"is_unfitted": calibration["has_threshold"].clone().zero_()}
    return model | {"calibration": calibration, "novelty": novelty and [novelty], "targets": None}


def self_contained(model: Record, file: Path) -> Record:
    preprocessing = {"fit": "stretch", **model["preprocessing"]}
    preprocessing["decoding"] = {"version": 1, **preprocessing.get("decoding", {})}
    backbone = model["backbone"]
    if "_target_" not in backbone:
        switches = {key: bool(backbone.get(key)) for key in ("pretrained", "frozen")}
        backbone = dict.fromkeys(["model", "input_size", "blueprint"]) | backbone | switches
    return {
        **dict.fromkeys(["refusal", "modes", "calibration", "novelty"]),
        **model,
        "backbone": backbone,
        "preprocessing": preprocessing,
        "scored_with": how_it_was_scored(model, file),
        "weights": migrate_weights(model["weights"], has_own_head="_target_" in model["head"]),
    }


def how_it_was_scored(model: Record, file: Path) -> Record:
    """Until format 5, only a calibrated model said so, and its run's result did for the others."""
    facts = {"bf16": False, "pass_size": 128, "trained": model["class_names"], "took_steps": True}
    facts |= model.get("scored_with") or {}
    with suppress(DamagedFileError, KeyError, TypeError):  # a model may travel alone
        result = read_json(file.with_name("result.json"), RESULT_FORMAT)
        digest = hashlib.sha256()
        for name, tensor in model["weights"].items():
            digest.update(name.encode() + tensor.numpy().tobytes())
        if digest.hexdigest() == result["weights_sha256"] and not model.get("calibration"):
            facts = {
                "bf16": result["environment"]["precision"] == "bf16",
                "pass_size": min(BATCHES_PER_PASS * result["config"]["batch_size"], MAX_PASS_SIZE),
                "trained": [name for task in result["stream"]["tasks"] for name in task["classes"]],
                "took_steps": bool(result["cost"]["steps"]),
            }
    return facts


def migrate_embedder(description: Record) -> Record:
    """Of a ledger. Format 1 knew no patches, no names and no other precision."""
    earlier = {"grid": [0, 0, 0], "patch_columns": [0, 0], "reads_names": False}
    return earlier | description | {"recipe": {"precision": "fp32", **description["recipe"]}}


def is_torch_file(content: bytes) -> bool:
    """As a ledger's fits and usual images were in format 1. A zip file starts with a name."""
    return b"/data.pkl" in content[:64]


def migrate_fit(fit: Record) -> Record:
    """Of a ledger."""
    return {"directions": fit["weight"][:, :0], "patch_scales": 0 * fit["bias"], **fit}


def migrate_sums(record: Record) -> Record:
    return {"precision": "fp32", "patch_sums": None, **record}


def migrate_sketches(arrays: Record) -> Record:
    """Format 1 had the class of a single-label picture, and -1 for the others."""
    if arrays["format"] == SKETCHES_FORMAT:
        return arrays
    bits = [1 << label if label >= 0 else 0 for label in arrays["labels"].tolist()]
    rows = [each.to_bytes(each.bit_length() // 8 + 1, "little") for each in bits]
    return arrays | {"positive": rows, "known": rows}


def migrate_state(state: Record, manifest: Record) -> Record:
    """Of strategy.pt."""
    if state["format"] == STATE_FORMAT:
        return state
    tasks, multi_label = len(manifest["tasks"]), manifest["multi_label"]
    return state | {"strategy": migrate_strategy(state["strategy"], tasks, multi_label=multi_label)}


def migrate_checkpoint(checkpoint: Record, manifest: Record) -> Record:
    if checkpoint["format"] == CHECKPOINT_FORMAT:
        return checkpoint
    history = {"step_seconds": checkpoint["history"]["train_seconds"], **checkpoint["history"]}
    tasks, inferred = len(history["scores"]), history.get("inferred_labels", [])
    unrecorded = [{"stream": None, "memory": None}] * (tasks - len(inferred))
    position, moments = checkpoint["position"], checkpoint.get("moments")
    if position and position.get("plateau") and position["plateau"]["best_weights"]:
        best = migrate_weights(position["plateau"]["best_weights"])
        position = position | {"plateau": position["plateau"] | {"best_weights": best}}
    strategy = migrate_strategy(checkpoint["strategy"], tasks, multi_label=manifest["multi_label"])
    return {
        "modes": None,
        "callbacks": [],
        **checkpoint,
        "history": history | {"inferred_labels": inferred + unrecorded},
        "position": position and {"stage": 0, "stopped": False, **position},
        "moments": moments and {"names": None, **moments},
        "weights": migrate_weights(checkpoint["weights"]),
        "strategy": strategy,
    }
