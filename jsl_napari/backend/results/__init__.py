"""What a prediction hands back: maps at the image's full size, made on demand."""
