"""Boosted random fields (Torralba, Murphy and Freeman, NIPS 2004).

Each pixel's belief in each class is b = s(F + G). F is the local evidence, from the image, and G is
the context, from the beliefs around the pixel. Boosting adds a term to each in every round.

    In the paper                                        File
    Equations 1, 3 and 4: beliefs and their loss        ../numerics/loss.py
    Figure 1 and section 3.2: training                  boosting.py
    Figure 2: inference                                 inference.py
    Sections 2.1 and 2.2: F and G as sums over rounds   rounds.py
    Equation 7: weighted least squares                  patch_search.py (f), message_search.py (g)
    Equations 8 and 11, and the equivalent kernel W'    messages.py
    Equations 9 and 10: patches as weak learners        patches.py
    Figure 3a: the dictionary of patches and masks      patch_search.py
    Figure 3b: the dictionary of graph fragments        fragments.py
    Section 3.3: the cascade                            cascade.py

Equations 2, 5 and 6 derive equation 8 from belief propagation, and are never computed. The other
files are not in the paper: `samples` (the training data as tables), `weak_learners` (networks as
f), `fine_context` (a U-Net as g), `stacking`, `stroke_weights`, `priors` and `scale_limits`
(learning from strokes), `memory` (for adapting) and `detections`.

`fine_context` is a message between pixels, which a thorough training adds.

In shapes, K counts classes, N nodes of the grid, S sampled pixels and M graph fragments.
"""
