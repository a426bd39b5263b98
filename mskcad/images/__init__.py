"""Reading, geometry, calibration and writing."""
