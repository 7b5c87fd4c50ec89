"""The work that the window, the command line and the API share. No Qt."""
