"""Images, labels, class lists, models and results on disk."""
