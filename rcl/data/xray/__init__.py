"""The chest X-ray streams of the RCLP paper, from CheXpert and NIH ChestX-ray14."""
