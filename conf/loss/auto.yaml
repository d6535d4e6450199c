# ce on a single-label stream, and bce on a multi-label one.
