"""The lumbar CT pipeline: a scan in, labels and measurements out."""
