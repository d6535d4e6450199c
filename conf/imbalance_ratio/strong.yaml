value: 0.02
