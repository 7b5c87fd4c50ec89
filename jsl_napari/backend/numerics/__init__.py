"""General numerical methods, which know nothing of images."""
