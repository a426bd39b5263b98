"""A CT volume, or one axial slice of it, on its way to the worker."""

from pathlib import Path

import numpy as np
import slicer

from mskcad.cohort.mailbox import Message
from mskcad.desktop import views
from mskcad.desktop.grid import Grid, Node
from mskcad.desktop.scan import Scan
from mskcad.errors import InputRefused
from SpineSegLib import acquisition

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


class CtScan(Scan):
    box: tuple[slice, ...] = (slice(None),) * 3

    def message(self) -> Message:
        if self.isWhole:
            acquisition.check_is_even(self.volumeNode)
        pixels = slicer.util.arrayFromVolume(self.volumeNode)
        ijk_to_lps = acquisition.ijk_to_lps(self.volumeNode)
        ijk_to_lps[:, 3] = ijk_to_lps @ (*(side.start or 0 for side in self.box[::-1]), 1)
        # A picture's spacing is a default or its DPI. A saved scene hides where it came from, but not its 8 bits.
        picture = Path(self.fileName).suffix.lower() in _PICTURE_SUFFIXES or pixels.dtype == np.uint8
        return {
            "name": self.name,
            "pixels": pixels[self.box],
            "ijk_to_lps": ijk_to_lps,
            "calibrated": not picture,
        }


class CtSlice(CtScan):
    """The volume's axial slice that an axial view, by preference the Red one, shows in its middle."""

    isWhole = False

    def __init__(self, volumeNode: Node) -> None:
        super().__init__(volumeNode)
        whole = Grid.ofVolume(volumeNode)
        steps_ras = whole.ijkToRas[:3, :3]
        axis = int(np.argmax(np.abs(steps_ras[2]) / np.linalg.norm(steps_ras, axis=0)))
        fromWorld = whole.toWorld().GetInverse()
        for view in views.slice_nodes():
            sliceToRas = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
            centre, above = (np.array(fromWorld.TransformPoint(sliceToRas[:3] @ (0, 0, z, 1))) for z in (0, 1))
            if np.argmax(np.abs(steps_ras @ (above - centre))) == 2:
                break
        else:
            raise InputRefused("No view shows an axial slice. Turn the Red view to Axial.")
        index, axis_kji = round(centre[axis]), 2 - axis
        if not 0 <= index < whole.shape_kji[axis_kji]:
            raise InputRefused(f"The {view.GetLayoutName()} view lies outside {self.name}. Scroll to a slice of it.")
        self.box = tuple(
            slice(index, index + 1) if each == axis_kji else slice(0, size) for each, size in enumerate(whole.shape_kji)
        )

    @property
    def grid(self) -> Grid:
        start_kji, shape_kji = zip(*((side.start, side.stop - side.start) for side in self.box), strict=True)
        return super().grid.part(start_kji, shape_kji)
