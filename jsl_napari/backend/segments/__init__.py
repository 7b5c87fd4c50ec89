"""The bag S of the JSL paper: overlapping candidate segments, each a set of superpixels.

`superpixels` -> `proposers` (which use `connected`, `hierarchy` and `cuts`) -> `gestalt` features
-> `ranking`, whose `BagBuilder` runs these steps. `bag_learning` fits it.
"""
