"""One grey picture in every way that an ultrasound image is saved."""

import numpy as np
import SimpleITK as sitk
from images import dicom_writers as dicom
from PIL import Image, ImageOps
from pydicom import uid
from pydicom.pixels import convert_color_space

EXIF_ORIENTATION = 0x0112
SHUFFLED = np.random.default_rng(0).permutation(256).astype(np.uint8)


def _rgb(grey):
    return np.dstack([grey] * 3)


def _picture(mode, **options):
    return lambda grey, path: Image.fromarray(grey).convert(mode).save(path, **options)


def _palette_picture(grey, path):
    picture = Image.fromarray(np.argsort(SHUFFLED).astype(np.uint8)[grey])
    picture.putpalette(np.repeat(SHUFFLED, 3).tolist())
    picture.save(path)


def _turned(grey, path):
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    Image.fromarray(np.rot90(grey)).save(path, exif=exif, **({"quality": 95} if path.suffix == ".jpg" else {}))


def _tinted(grey, path):
    ImageOps.colorize(Image.fromarray(grey), "black", (255, 225, 170), mid=(170, 110, 50)).save(path)


def _dicom(convert, photometric="MONOCHROME2", compress=None, **fields):
    def write(grey, path):
        data = dicom.ultrasound(convert(grey), photometric=photometric, **fields)
        if compress:
            data.compress(compress)
        dicom.save(data, path)

    return write


def _itk(convert, vector=False):
    return lambda grey, path: sitk.WriteImage(sitk.GetImageFromArray(convert(grey), vector), path)


_PALETTE = {}
for _colour in ("Red", "Green", "Blue"):
    _PALETTE[f"{_colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
    _PALETTE[f"{_colour}PaletteColorLookupTableData"] = (SHUFFLED.astype("<u2") * 257).tobytes()

LOSSLESS = {
    "grey.png": _picture("L"),
    "rgb.png": _picture("RGB"),
    "rgba.png": _picture("RGBA"),
    "grey-alpha.png": _picture("LA"),
    "palette.png": _palette_picture,
    "16-bit.png": lambda grey, path: Image.fromarray(grey.astype(np.uint16) * 257).save(path),
    "12-bit.tif": lambda grey, path: Image.fromarray(np.rint(grey * (4095 / 255)).astype(np.uint16)).save(path),
    "14-bit.png": lambda grey, path: Image.fromarray(np.rint(grey * (16383 / 255)).astype(np.uint16)).save(path),
    "float.tif": lambda grey, path: Image.fromarray(grey.astype(np.float32) / 255).save(path),
    "lzw.tiff": _picture("RGB", compression="tiff_lzw"),
    "rgb.bmp": _picture("RGB"),
    "png-inside.jpg": _picture("L", format="PNG"),
    "png-inside.dcm": _picture("L", format="PNG"),
    "turned.png": _turned,
    "turned.tif": _turned,
    "grey.dcm": _dicom(np.asarray),
    "dicom-inside.png": _dicom(np.asarray),
    "inverted.dcm": _dicom(np.invert, "MONOCHROME1"),
    "16-bit.dcm": _dicom(lambda grey: grey.astype(np.uint16) * 257),
    "inverted-16-bit.dcm": _dicom(lambda grey: ~(grey.astype(np.uint16) * 257), "MONOCHROME1"),
    "rgb.dcm": _dicom(_rgb, "RGB"),
    "rle.dcm": _dicom(_rgb, "RGB", uid.RLELossless),
    "ybr.dcm": _dicom(lambda grey: convert_color_space(_rgb(grey), "RGB", "YBR_FULL"), "YBR_FULL"),
    "palette.dcm": _dicom(lambda grey: np.argsort(SHUFFLED).astype(np.uint8)[grey], "PALETTE COLOR", **_PALETTE),
    "flat.nrrd": _itk(np.asarray),
    "rgb.nrrd": _itk(lambda grey: _rgb(grey)[None], vector=True),
    "one-slice.mha": _itk(lambda grey: grey[None]),
    "flat.nii.gz": _itk(np.asarray),
    "rgb.nii.gz": _itk(lambda grey: _rgb(grey)[None], vector=True),
}
LOSSY = {
    "grey.jpg": _picture("L", quality=90, dpi=(96, 96)),
    "rgb.jpeg": _picture("RGB", quality=75),
    "cmyk.jpg": _picture("CMYK", quality=90),
    "turned.jpg": _turned,
    "sepia.png": _tinted,
}
