_target_: own_parts.top_k
k: 2
