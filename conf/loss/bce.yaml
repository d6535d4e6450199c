_target_: rcl.losses.classification.BinaryCrossEntropy
supports: [single_label, multi_label]
