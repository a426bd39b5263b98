"""What both Slicer modules share."""
