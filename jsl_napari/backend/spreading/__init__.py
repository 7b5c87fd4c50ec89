"""How far a correction reaches beyond its own pixels."""
