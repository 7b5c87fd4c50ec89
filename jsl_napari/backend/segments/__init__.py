"""From beliefs and edges to superpixels, and from those to a ranked bag of segments."""
