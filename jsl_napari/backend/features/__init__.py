"""What the model measures in an image, at every pixel and at every node of the grid."""
