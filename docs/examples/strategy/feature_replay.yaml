_target_: feature_buffer.FeatureReplay
supports:
  single_label: [farthest_first]
  multi_label: [farthest_first]
traits: {continues: true}
weight: 1.0
