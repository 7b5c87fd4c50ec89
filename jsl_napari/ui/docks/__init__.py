"""The main dock, its panels and their dialogs."""
