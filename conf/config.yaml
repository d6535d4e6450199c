# Later wins, and the command line wins over all. rcl/config/schema.py types the top-level keys.
defaults:
  - run_schema
  - _self_
  - backbone: convnet
  - buffer: auto
  - loss: auto
  - head: auto
  - imbalance_ratio: severe
  - logger: none
  - dataset: digits_lt
  - protocol: paper
  - optional protocol@_global_: ${protocol}/${dataset}
  - strategy: rclp
  - optional tuned: ${strategy}/${dataset}
  - experiment: null
  # Last, as the files above give these two by name, and the command line must win.
  - schedule: null
  - augmentation: null
  - override hydra/sweeper: checked
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

backbone:
  input_size: null  # the side that it sees, if not the images' own

buffer:
  size: 200
  per_class: null  # instead of a size: this many exemplars for each class seen

# Run folders are rcl's own. Hydra's folder holds only the job lists and a launcher's files.
hydra:
  output_subdir: null
  job:
    name: rcl
    chdir: false
  sweep:
    dir: ${home:${out}}/sweeps
    subdir: .
