"""The shoulder ultrasound pipeline: an image in, an outline and measurements out."""
