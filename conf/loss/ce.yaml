_target_: rcl.losses.classification.CrossEntropy
supports: [single_label]
