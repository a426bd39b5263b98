"""The engine of TendonCAD and SpineSeg."""

__version__ = "0.3.0"
