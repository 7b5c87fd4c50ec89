"""What a window does with a project: editing, training, labelling and exporting."""
