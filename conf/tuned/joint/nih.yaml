# @package _global_
# Source: the RCLP authors' joint training (Ceccon et al., 2025).
epochs: "${by:${protocol},{paper:64,quick:4}}"
schedule: "${by:${protocol},{paper:plateau,quick:constant}}"
batch_size: "${by:${protocol},{paper:48,quick:32}}"
