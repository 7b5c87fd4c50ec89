"""Building blocks that draw figures, rows and curves. They know nothing of results."""
