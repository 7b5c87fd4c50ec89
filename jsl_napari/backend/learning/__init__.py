"""From labelled images to a model: what is learned from, in which order, and what is kept."""
