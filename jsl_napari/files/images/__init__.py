"""One module for each way in which pixels are stored. Each opens a file as a `Stack`."""
