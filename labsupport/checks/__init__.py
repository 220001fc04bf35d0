"""The checker: it plays the model, plants fresh facts, and looks for them in the prompts."""

from labsupport.checks.plan import processes_needed
from labsupport.checks.report import CHECKS, Check, Report
from labsupport.checks.run import diagnose, run_checks

__all__ = ["CHECKS", "Check", "Report", "diagnose", "processes_needed", "run_checks"]
