"""Many cases: finding, running, resuming and reporting."""
