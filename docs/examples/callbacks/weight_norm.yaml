_target_: own_parts.WeightNorm
