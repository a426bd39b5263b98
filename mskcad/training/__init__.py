"""The one training loop, with its augmentation, losses and cross-validation."""
