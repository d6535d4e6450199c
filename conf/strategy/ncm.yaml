_target_: rcl.strategies.ncm.NearestClassMean
supports:
  single_label: [none]
  multi_label: [none]
traits: {own_head: true, steps: false, continues: true}
