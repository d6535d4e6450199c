_target_: own_parts.perceptron
hidden: 64
