"""What the user says about one image, and how it changes the result without retraining."""
