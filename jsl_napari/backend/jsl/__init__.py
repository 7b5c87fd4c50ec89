"""Probabilistic joint image segmentation and labeling (Ion, Carreira and Sminchisescu, 2011).

    In the paper                                        Module
    The bag S (section 2)                               the package `segments`
    Equation 2: p(l, t), Z, marginals and samples       `marginals`
    Equations 3 to 5: the score F                       `potentials`
    Equation 6: the best tiling and labeling            `map_inference`
    Equations 7 and 8: learning                         `saddle_point`, towards `ground_truth`
    The consistency graph (section 3)                   `graph`
    Sampling tilings, and labeling each (section 3)     `fgtiling`, `trws`
    The meta-features (section 5)                       `meta_features`

`joint` holds the learned model and runs it on a bag. `mixing` turns its marginals into pixel
probabilities. Throughout, S counts segments, K classes and n superpixels.
"""
