_target_: rcl.strategies.finetune.Finetune
supports:
  single_label: [none]
  multi_label: [none]
traits: {continues: true}
hidden: masked  # negative: hidden labels count as absent
allowed:
  hidden: [masked, negative]
