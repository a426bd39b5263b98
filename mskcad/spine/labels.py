"""The values in a spine label map."""

BACKGROUND = 0
CANAL = 1
"""The spinal canal outside the dural sac. The whole canal is `CANAL` and `SAC` together."""
SAC = 2
BODY = 3

LABEL_NAMES = ("background", "spinal canal", "dural sac", "vertebral body")

CANAL_OR_SAC = 254
"""In training labels only: inside the canal, on a slice where the sac was not outlined."""
UNLABELLED = 255
"""In training labels only: left out of the loss and of every score."""
