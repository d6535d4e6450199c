#!/bin/sh
# One job of an array: it embeds shards/N.csv. Its arguments go to rcl learn.
set -e
rcl learn "models/$SLURM_ARRAY_TASK_ID" "shards/$SLURM_ARRAY_TASK_ID.csv" "$@"
rcl share "models/$SLURM_ARRAY_TASK_ID" "shard$SLURM_ARRAY_TASK_ID.sums"
