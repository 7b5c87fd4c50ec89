"""One tab for each stage of a result."""
