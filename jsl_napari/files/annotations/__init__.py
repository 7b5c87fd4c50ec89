"""What people drew in other tools, as class ids, objects and names."""
