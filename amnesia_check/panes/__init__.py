"""What was said, what is stored and what the model saw, side by side."""
