"""What all of the backend shares: geometry, pixels, labels, errors, progress and threads."""
