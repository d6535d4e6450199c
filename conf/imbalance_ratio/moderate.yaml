value: 0.05
