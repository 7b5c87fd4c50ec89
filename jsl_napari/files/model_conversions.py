"""Upgrading the document of an older model file to the present format, one format at a time.

Each step changes the stored tree, whose arrays have been read. The steps describe files that exist,
so their keys and numbers are those of the release that wrote the format, and none is imported from
the backend. Old keys include "intake" for the preprocessor, "field" for the boosted random field
and "together" for the co-occurrence weights.
"""

from typing import Any

import numpy as np

Tree = dict[str, Any]

_CONSTANTS_OF_2 = {
    "stride": 8,
    "scales": [0.7, 1.5, 3, 6, 12],
    "pixel_features": ["value", "slope", "greater curvature", "lesser curvature", "energies"],
    "region_features": ["moments", "orientations", "patterns", "textons", "position", "tokens"],
    "orientations": 8,
    "textons": 48,
    "patch_scales": [1.0, 0.8, 1.25],
    "message_thresholds": [0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.9],
    "label_terms": ["overlap", "detector", "class share", "log share", "bias"],
    "tiling_terms": [
        *("ranked overlap", "area", "outline strength", "inner strength", "size", "count")
    ],
    "pair_terms": [
        *("shared border", "boundary strength", "contrast", "T-junctions", "similar size"),
        *("one above the other", "similar beliefs"),
    ],
}
"""Formats 1 and 2 state none, and every release that wrote them had these."""


def convert(document: Tree) -> None:
    """Change a document of any format into one of the present format."""
    for version, step in enumerate((_from_1, _from_2, _from_3, _from_4, _from_5), 1):
        if document["version"] == version:
            step(document)
            document["version"] = version + 1


def _from_1(document: Tree) -> None:
    """Format 1 had no report and no histograms of brightness.

    It also counted local binary patterns on an image of half the size.
    """
    model = document["model"]
    model |= {"report": None, "trained_by": "0.1.0"}
    model["extractor"]["steady"] = False
    intake, memory = model["extractor"]["intake"], model["memory"]
    # Its memory has each class's Gaussian over the finest smoothing of each plane, every eighth
    # pixel feature, in units of 0.2 spreads. Those make up a histogram.
    shares = 1 / (1 + np.exp(-model["field"]["prior"]))
    shares = np.resize(shares, len(memory["means"]))[:, None] / shares.sum()
    intake["profiles"] = []
    for plane, floor in enumerate(intake["floors"]):
        column = memory["regions"] + 8 * plane
        variances = (memory["factors"][..., column] ** 2).sum(1) + memory["rest"][:, column] ** 2
        means = memory["means"][:, column, None] / 0.2
        widths = (variances / 0.04 + 0.02)[:, None] ** 0.5
        tones = np.arange(-127.5, 128) / 16
        gaussians = np.exp(-(((tones - means) / widths) ** 2) / 2) / (widths * np.sqrt(2 * np.pi))
        logs = np.log((shares * gaussians).sum(0) + 0.01)
        intake["profiles"].append({"spread": floor / 0.4, "logs": logs})


def _from_2(document: Tree) -> None:
    """Format 2 stated no constants, had no novelty detector, and used other keys."""
    document["constants"] = _CONSTANTS_OF_2
    model = document["model"]
    # 0.2.0 also saved the models of 0.1.0 again, and those have no report.
    model.setdefault("trained_by", "0.2.0" if model["report"] else "0.2.0 or earlier")
    model.setdefault("choice", None)
    model["novelty"] = _novelty_of_2(model)
    _rename(model, choice="channels", extractor="features", field="brf")
    _rename(model["features"], steady="dense_patterns")
    model["features"]["preprocessor"] = _preprocessor_of_2(model["features"].pop("intake"))
    for step in model["brf"]["rounds"]:
        _rename(step, network="ensemble", first="first_column")
    _rename(model["joint"], bagger="bag")
    _rename(model["joint"]["weights"], together="cooccurrence")
    if model["report"]:
        model["report"] |= {
            # Which classes were held out was not recorded, so none is said to have been.
            "checked": [False] * len(model["classes"]["ids"]),
            # Only dense labels moved the search's weights from their start, which has one term.
            "strokes": np.count_nonzero(model["joint"]["search"]) == 1,
            "earlier": False,
        }


def _from_3(document: Tree) -> None:
    """Format 3 had no effort, and no messages between pixels."""
    model = document["model"]
    model["settings"]["effort"] = "quick"
    for step in model["brf"]["rounds"]:
        step["fine"] = None


def _from_4(document: Tree) -> None:
    """Format 4 knew no volumes, and took the planes of a stack one by one."""
    volume = {"volume_features": ["value", "slope", "three curvatures", "energies"]}
    document["constants"] = document["constants"] | volume
    model = document["model"]
    model["settings"] |= {"planes": True, "proposals": "builtin"}
    model["classes"]["roles"] = [""] * len(model["classes"]["ids"])
    model["rules"] = {"min_size": 0.0, "max_size": None, "border": "keep", "holes": "keep"}
    model["joint"]["bag"]["grain"] = None
    model["features"]["preprocessor"]["scaling"] |= {"volumetric": False, "aspect": None}
    if model["brf"]["fragments"]:
        model["brf"]["fragments"]["axes"] = 2


def _from_5(document: Tree) -> None:
    """Format 5 sorted no whole objects, and had no rules for ranges."""
    document["model"]["rules"]["ranges"] = []
    document["model"]["joint"]["bag"]["sorters"] = []


def _novelty_of_2(model: Tree) -> Tree:
    """A novelty detector from the Gaussian that the memory has for each class.

    Those know only the labelled pixels, so the limits are wider than a new model's.
    """
    memory, intake = model["memory"], model["extractor"]["intake"]
    centres, factors = (memory[key][..., : memory["regions"]] for key in ("means", "factors"))
    return {
        "channels": intake["channels"],
        "centres": centres.copy(),
        "factors": np.vstack(factors) / len(factors) ** 0.5,
        "limit": 18.0 if intake["area"] is None else 8.0,
    }


def _preprocessor_of_2(intake: Tree) -> Tree:
    """The preprocessor of format 3, from that of format 2.

    Formats 1 and 2 normalised each plane by its own median and deviation, and left shading in. Wide
    tolerances keep that for images like their training, and correct all others.
    """
    profiles = []
    for profile, floor, (low, high) in zip(
        intake["profiles"], intake["floors"], intake["levels"], strict=True
    ):
        centres = [(low + high) / 2, *np.linspace(low, high, 5).tolist()]
        density = np.maximum(np.exp(profile["logs"]) - 0.01, 0)
        profiles.append(
            {
                "density": density * (16 / density.sum()),
                "exposures": [[centre, floor / 0.4] for centre in centres],
                "grain": None,
                "grain_variance": 0.0,
                "clipped": False,
                "mixed": False,
            }
        )
    return {
        "channels": intake["channels"],
        "scaling": {"area": intake["area"], "spacing": None},
        "white": intake["white"],
        "profiles": profiles,
        "smoothing": False,
        "padded": False,
        "seamed": False,
        "tolerances": {"misfit": 0.4, "shading": 1.0, "gain": 1.7, "dimmest": 0.55},
    }


def _rename(record: Tree, **keys: str) -> None:
    for old, new in keys.items():
        record[new] = record.pop(old)
