"""The Measure dock: the table of objects with its histogram, the summary, and the gallery."""
