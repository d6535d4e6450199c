# Hydra's submitit launcher, sized for one run on one GPU. Change a key with hydra.launcher.KEY=.
defaults:
  - submitit_slurm

gpus_per_node: 1
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
max_num_timeout: 20  # a job that runs out of time is requeued and resumes, this many times
submitit_folder: ${hydra.sweep.dir}/slurm/%j
stderr_to_stdout: true
additional_parameters:
  requeue: true  # some clusters requeue only the jobs that ask
