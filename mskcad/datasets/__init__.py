"""Training data without torch: case lists, folds, metrics, label rules and the shoulder simulator."""
