"""A randomised simulator of shoulder ultrasound, and of scans that are not shoulders."""
