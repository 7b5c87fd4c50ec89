"""What the user says about one image, and how it changes the result without retraining.

Clicks and strokes change the beliefs: `propagation` spreads them, by `growing` a region (which may
follow an `outline`) or by `diffusion`. With pins and bans (`edits`) they also become `constraints`
on the bag. `reuse` spares the work that they leave unchanged.
"""
