"""Write a finished run's files, and its result last."""

from typing import Any

import numpy as np

from rcl.base.state import tensor_bytes
from rcl.base.tensor_files import save_arrays, save_tensors
from rcl.data.images.sketch_file import write_sketches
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
from rcl.models.counting import parameter_count
from rcl.models.saved import model_record
from rcl.record.migrations import MODEL_FORMAT, STATE_FORMAT
from rcl.record.provenance import software
from rcl.training.model_check import refusal_of
from rcl.training.task_loop import TaskLoop

PREDICTIONS_FORMAT = 1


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
        write_sketches(folder, provenance.sketches)

    positives = np.sum(stream.positives(), axis=0).tolist()
    train_counts = [positives[index] for task in stream.tasks for index in task.classes]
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
