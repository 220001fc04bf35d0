"""The checker: it plays the model, plants fresh facts, and looks for them in the prompts."""

from labsupport.checks.plan import Plan, processes_needed, select
from labsupport.checks.report import CHECKS
from labsupport.checks.run import diagnose, examine

__all__ = ["CHECKS", "Plan", "diagnose", "examine", "processes_needed", "select"]
