"""Work on many images without a window: labelling into a folder, training and scoring."""
