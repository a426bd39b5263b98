"""The model folder, its two runtimes and the starter models."""
