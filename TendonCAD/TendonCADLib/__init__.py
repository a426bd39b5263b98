"""The logic and panel of the TendonCAD module."""
