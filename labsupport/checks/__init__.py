"""The checker: it plays the model, plants fresh facts, and looks for them in the prompts."""

from labsupport.checks.table import BASIC_CHECKS, EVERY_CHECK

__all__ = ["BASIC_CHECKS", "EVERY_CHECK"]
