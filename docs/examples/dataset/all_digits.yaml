_target_: own_parts.all_digits
traits: {labels: single_label, classes: 10}
tasks: 5
