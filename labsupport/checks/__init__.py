"""The checker: it plays the model, plants fresh facts, and looks for them in the prompts."""

from labsupport.checks.table import CHECKS

__all__ = ["CHECKS"]
