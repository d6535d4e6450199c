"""Object detection data sets, read as multi-label images."""
