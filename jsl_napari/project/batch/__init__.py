"""Labelling many images, planes and tiles: in parallel, within a budget, and resumably."""
