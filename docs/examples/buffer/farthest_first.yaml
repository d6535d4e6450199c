_target_: feature_buffer.FarthestFirst
supports: [single_label, multi_label]
