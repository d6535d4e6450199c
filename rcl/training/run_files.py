"""Write a finished run's files, with a check that the saved model is the one that was scored."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rcl.base.errors import UserError, first_line, is_out_of_memory
from rcl.base.parts import Part
from rcl.base.state import tensor_bytes
from rcl.base.tensor_files import save_arrays, save_tensors
from rcl.data.images.sketch_file import write_sketches
from rcl.features.frozen import share_cache
from rcl.metrics.degenerate import one_answer_warnings, unlearned_notes
from rcl.metrics.findings import findings
from rcl.metrics.scoring import (
    Predictions,
    by_domain,
    matrices,
    overall_f1,
    summarise,
    undefined_notes,
)
from rcl.models.addition import described_additions
from rcl.models.network import Network
from rcl.models.saved import model_record, network_from
from rcl.models.trusted import TrustedCode
from rcl.record.migrations import MODEL_FORMAT, PREDICTIONS_FORMAT, STATE_FORMAT
from rcl.record.provenance import software
from rcl.training.learner import Learner
from rcl.training.task_loop import TaskLoop

COMPARED_IMAGES = 64  # of each domain
TOLERANCES = {
    "fp32": 1e-4,
    "bf16": 2e-2,
    "int8": 1e-4,
}  # of the logits' size. A GPU's sums vary in their order
REMEDY = "Put all that decides a prediction into the network, with net.add or a head of your own."


def write_record(loop: TaskLoop, config: dict[str, Any]) -> None:
    learner, folder, history = loop.learner, loop.folder, loop.history
    stream, state = learner.stream, loop.method_state()
    needs_task, provenance = learner.strategy.needs_task, stream.provenance
    model = model_record(learner.net, stream, needs_task=needs_task, took_steps=history.steps > 0)
    save_tensors(state, folder.state, STATE_FORMAT)
    save_arrays(joined(loop.predictions), folder.predictions, PREDICTIONS_FORMAT)
    folder.write_log(history.log)
    folder.write_buffer_counts(history.buffer_counts, stream.class_names)
    if provenance.origins:
        folder.write_origins(provenance.root, provenance.origins)
        write_sketches(folder, stream.learned_sketches())

    train_counts = np.sum(stream.positives(), axis=0).tolist()
    result: dict[str, Any] = {
        "config": config,
        "stream": stream.outline(),
        "matrices": matrices(history.scores),
        "summary": summarise(history.scores, train_counts, stream.tasks),
        "per_class": history.scores[-1],
        "per_domain": by_domain(history.scores[-1], stream.tasks),
        "notes": history.notes + undefined_notes(history.scores, stream.tasks, stream.class_names),
        "warnings": list(stream.warnings),
        "cost": {
            "steps": history.steps,
            "graph_steps": history.graph_steps,
            "reused_steps": history.reused_steps,
            "embedded_images": history.embedded_images,
            "parameters": parameter_count(learner.net),
            "step_seconds": history.step_seconds,
            "train_seconds": history.train_seconds,
            "total_seconds": history.total_seconds,
            "peak_memory_bytes": learner.hardware.peak_memory_bytes(),
            "buffer_bytes": tensor_bytes(state["buffer"]),
            "extra_state_bytes": tensor_bytes([state["strategy"], state["policy"]]),
        },
        "environment": {
            **software(),
            "code_hash": loop.origin["code_hash"],
            **loop.origin["hardware"],
            "graph": history.graph_steps > 0,
            "jobs_on_device": config.get("jobs_per_device") or 1,
        },
        "weights_sha256": learner.net.sha256(),
    }
    if any(any(task.values()) for task in history.inferred_labels):
        result["inferred_labels"] = history.inferred_labels
    if stream.multi_label:
        thresholds = learner.net.thresholds.cpu()
        result["summary"]["of1"] = overall_f1(loop.predictions, stream.tasks, thresholds)
        result["warnings"] += one_answer_warnings(stream, loop.predictions, thresholds)
        if resamples := learner.settings.bootstrap:
            result["findings"] = findings(stream, loop.predictions, thresholds, resamples)
    if loop.metrics:
        result["metrics"] = {name: [row[name] for row in history.metrics] for name in loop.metrics}
        result["summary"] |= history.metrics[-1]
    model["refusal"] = refusal_of(model, learner)
    if model["refusal"]:
        result["warnings"].append(f"rcl predict will refuse this run. {model['refusal']}")
    result["notes"] += unlearned_notes(history.scores) + result["warnings"]
    save_tensors(model, folder.model, MODEL_FORMAT)
    folder.finish(result)


def joined(predictions: dict[str, Predictions]) -> dict[str, Any]:
    parts = list(predictions.values())
    truth = np.concatenate([part.truth.numpy() for part in parts])
    return {
        "domains": np.repeat(list(predictions), [len(part.ids) for part in parts]),
        "ids": np.concatenate([part.ids.numpy() for part in parts]),
        "logits": np.concatenate([part.logits.numpy() for part in parts]),
        "truth": truth > 0,
        "known": truth >= 0,
    }


def parameter_count(net: Network) -> int:
    """Trained or not, and with what its head keeps in order to predict, such as a projection."""
    return sum(each.numel() for each in (*net.parameters(), *net.head.buffers()))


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
    saved.bf16, saved.int8, saved.pass_size = net.bf16, net.int8, net.pass_size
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
