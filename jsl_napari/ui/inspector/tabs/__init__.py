"""One tab for each stage of a result, and one for training."""
