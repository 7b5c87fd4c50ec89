"""A researcher's views of each stage of a result, linked by one selection."""
