"""The checker: it plays the model, plants fresh facts, and looks for them in the prompts."""

from labsupport.checks.table import CHECKS, EVERY_CHECK

__all__ = ["CHECKS", "EVERY_CHECK"]
