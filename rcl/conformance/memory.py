"""Checks on a strategy's use of its buffer."""

from collections import Counter

from torch import Tensor

from rcl.conformance.trial import NotApplicable, Trial, needs_repeatable, rehearse, require
from rcl.data.examples import Examples
from rcl.strategies.base import Gradient
from rcl.training.learner import Learner

ROOMY = 500  # more slots than the toys can fill


def needs_buffer(trial: Trial) -> None:
    if not trial.has_buffer:
        raise NotApplicable("it keeps no buffer")


def stored_images_are_the_sources(trial: Trial) -> None:
    needs_buffer(trial)
    learner = rehearse(trial.experiment())
    stored, source = learner.buffer.stored, learner.stream.train
    require(len(stored), "The buffer stays empty. Call super() in after_step and end_task.")
    matches = stored.ids[:, None] == source.ids
    require(
        matches.any(1).all() and stored.pixels.equal(source.pixels[matches.long().argmax(1)]),
        "The buffer holds augmented or altered pixels. Store batch.source, and not batch.images.",
    )


def stored_images_reach_the_update(trial: Trial) -> None:
    needs_buffer(trial)
    needs_repeatable(trial)
    experiment = trial.experiment()

    def weights(corrupt: bool) -> list[list[float]]:
        def spoil_each_end(learner: Learner) -> None:
            def end_task(data: Examples) -> None:
                type(learner.strategy).end_task(learner.strategy, data)
                if corrupt:
                    stored = learner.buffer.stored
                    stored.pixels.bitwise_not_()
                    for column in stored.columns.values():  # which may be replayed instead
                        column.copy_(column == 0)

            learner.strategy.end_task = end_task  # type: ignore[method-assign]

        learner = rehearse(experiment, spoil_each_end)
        return [part.flatten().tolist() for part in (*learner.trained, *learner.net.parameters())]

    require(
        weights(corrupt=True) != weights(corrupt=False),
        "Corrupting what is stored changes no weight, so the buffer is never replayed.",
    )


def empty_slots_are_never_read(trial: Trial) -> None:
    needs_buffer(trial)
    needs_repeatable(trial)
    experiment = trial.experiment(ROOMY, epochs=1)

    def fill_empty_slots(learner: Learner) -> None:
        learner.buffer.columns["images"][len(learner.buffer) :] = 255

    require(
        rehearse(experiment).net.sha256() == rehearse(experiment, fill_empty_slots).net.sha256(),
        "The buffer's empty part is used. Take images from buffer.draw() or buffer.stored.",
    )


def buffer_size_leaves_the_steps_alone(trial: Trial) -> None:
    """From fewer slots than classes or than a replay batch, to more than there are images."""
    needs_buffer(trial)
    rates = set()
    for slots in (len(trial.experiment().stream.tasks), ROOMY):
        updates, steps = count_updates(trial, slots)
        rates.add(updates / max(1, steps))
    require(
        len(rates) == 1,
        "A larger buffer means more updates per batch, which makes sizes incomparable. "
        "Replay one batch per step, or add images in training_data.",
    )


def count_updates(trial: Trial, slots: int) -> tuple[int, int]:
    """The optimiser's steps in the last task, and that task's batches."""
    counts: Counter[str] = Counter()

    def count(learner: Learner) -> None:
        def apply(gradient: Gradient) -> None:
            counts["updates"] += 1
            learner.apply_gradient(gradient)

        def training_step(rows: Tensor) -> None:
            counts["steps"] += 1
            Learner.training_step(learner, rows)

        counts.clear()
        learner.strategy.apply = apply
        learner.training_step = training_step  # type: ignore[method-assign]

    rehearse(trial.experiment(slots, epochs=1, replay_batch_size=6), count)
    return counts["updates"], counts["steps"]
