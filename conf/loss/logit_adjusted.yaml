_target_: rcl.losses.classification.LogitAdjusted
supports: [single_label]
