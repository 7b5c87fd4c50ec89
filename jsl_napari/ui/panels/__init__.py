"""The parts of the main dock, and their dialogs."""
