_target_: own_parts.dropout_head
dropout: 0.1
