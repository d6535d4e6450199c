"""From files to images and labels to a Stream of Tasks."""
