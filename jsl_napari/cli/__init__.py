"""The `jsl` command."""

import logging
import sys

from jsl_napari.backend.errors import JslError
from jsl_napari.cli.commands import app
from jsl_napari.terminal import complain


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. Bad input ends it with one sentence and exit status 1."""
    for decoder in ("tifffile", "imagecodecs", "roifile"):  # They log what we go on to report.
        logging.getLogger(decoder).setLevel(logging.CRITICAL)
    try:
        app(arguments, prog_name="jsl")
    except JslError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        complain("There is not enough memory. Use fewer images, or smaller ones.")
    sys.exit(1)
