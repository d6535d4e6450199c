_target_: own_parts.exponential
last_share: 0.1
