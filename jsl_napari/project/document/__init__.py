"""A project as the user has made it: images, classes, marks and their history."""
