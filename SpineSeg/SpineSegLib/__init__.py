"""The logic and panel of the SpineSeg module."""
