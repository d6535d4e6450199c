value: null  # your own data, as it is
