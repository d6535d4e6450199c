_target_: own_parts.drop_pixels
share: 0.1
