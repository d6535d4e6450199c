"""Know an image by its pixels, whatever file, split or run it came from."""

import hashlib

import numpy as np

from rcl.data.images.mapped import Images

DIGEST_BYTES = 16
IMAGES_AT_A_TIME = 64


def pixel_digests(images: Images) -> list[bytes]:
    return [
        hashlib.sha256(image.data).digest()[:DIGEST_BYTES]
        for part in images.split(IMAGES_AT_A_TIME)
        for image in np.ascontiguousarray(part.cpu().numpy())
    ]
