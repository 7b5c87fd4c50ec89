"""An ICC profile under which a viewer shows the small ids of a grey label image as distinct greys.

A palette would show colours, but imageio, scikit-image, OpenCV and napari then return those in
place of the ids. They all ignore a profile. This one is of version 2.1, with the four tags that a
grey profile needs.
"""

import struct
from collections.abc import Iterable

import numpy as np

_D50 = struct.pack(">3i", 63190, 65536, 54061)
"""The white of the profile connection space, as XYZ in 16.16 fixed point."""
_GAMMA = 2.2
"""A profile gives luminance. At this power of it, steps look even."""
_DARKEST = 0.25
"""The grey of the lowest id at least, so that it stands out from black however many there are."""


def grey_profile(ids: Iterable[int]) -> bytes:
    """A profile that shows 0 as black, and these ids of 8 bits in even steps up to white."""
    shown = sorted({*ids} - {0}) or [255]
    greys = np.linspace(max(1 / len(shown), _DARKEST), 1, len(shown))
    curve = np.interp(np.arange(256), [0, *shown], [0, *greys]) ** _GAMMA
    title = b"Label ids as greys\0"
    tags = {
        b"desc": b"desc" + struct.pack(">4xI", len(title)) + title + bytes(78),
        b"cprt": b"text" + bytes(4) + b"No copyright\0",
        b"wtpt": b"XYZ " + bytes(4) + _D50,
        b"kTRC": b"curv" + struct.pack(">4xI256H", 256, *np.rint(curve * 65535).astype(int)),
    }
    start, table, body = 128 + 4 + 12 * len(tags), struct.pack(">I", len(tags)), b""
    for signature, content in tags.items():
        table += signature + struct.pack(">2I", start + len(body), len(content))
        body += content + bytes(-len(content) % 4)
    kind, date = b"mntrGRAYXYZ ", (2000, 1, 1, 0, 0, 0)
    head = struct.pack(
        ">I4xI12s6H4s28x12s", start + len(body), 0x02100000, kind, *date, b"acsp", _D50
    )
    return head.ljust(128, b"\0") + table + body
