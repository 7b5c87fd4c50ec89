"""The main dock, its panels and their dialogs.

A panel turns the user's actions into calls on the session or the controller, and shows their state.
It keeps none of the project's own. `main_dock` stacks the panels.
"""
