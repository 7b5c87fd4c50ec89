"""Projects on the disk: read, written, and saved as the user works."""
