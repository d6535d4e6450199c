"""From image files to pixels: decoding, DICOM, contrast, the cache, and copies."""
