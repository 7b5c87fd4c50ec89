"""What the inspector shows, made ready to draw. Any view may be slow, so jobs make them."""
