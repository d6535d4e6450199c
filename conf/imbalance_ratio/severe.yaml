value: 0.01
