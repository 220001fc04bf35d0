"""The checker: it plays the model, plants fresh facts, and looks for them in the prompts."""
