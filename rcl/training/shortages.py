"""Tell in one line that the machine lacks the memory or the compiler for a run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import torch
from torch._dynamo.exc import BackendCompilerFailed

from rcl.base.errors import UserError, is_out_of_memory
from rcl.training.learner import Learner

TRIAL_STEPS = 4  # of each stage


@contextmanager
def shortages_explained() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise UserError(
                "Out of memory. Lower batch_size, replay_batch_size, backbone.width, buffer.size "
                "or jobs_per_device, or use a device with more."
            ) from error
        if isinstance(error, BackendCompilerFailed):
            cause = str(error.inner_exception).partition("\n")[0]
            raise UserError(f"compile=true failed here ({cause}). Use compile=false.") from error
        raise


def free_gpu_memory() -> None:
    gc.collect()  # a learner and its strategy refer to each other
    torch.cuda.empty_cache()


def try_steps(scratch: Learner) -> None:
    """Take a throwaway learner into its second task, where replay and teacher need their memory."""
    try:
        for phase in range(len(scratch.phases)):
            scratch.begin(phase)
            while True:
                for rows in islice(scratch.batches, TRIAL_STEPS):
                    scratch.learn(rows)
                if not scratch.next_stage():
                    break
            scratch.strategy.end_task(scratch.task_data)
    except Exception as error:  # any other fault is the real run's to report
        if is_out_of_memory(error):
            raise
