"""After nbval has run a notebook, each of its cells runs again in the same kernel.

A learner goes back to a cell after all the later ones have run. So the cells run again from the
last to the first, and the first, which empties the stores, spoils none of the others.
"""

import pytest
from nbval.plugin import IPyNbCell, IPyNbFile

# tests/exercises/ grades every exercise, and the notebook's own run has graded it once.
LEFT_OUT = "lab.grade("


class CellAgain(IPyNbCell):
    def runtest(self):
        # Outputs may differ, and a LabError is a line of advice that IPython shows as it is.
        self.options = self.options | {"check": False, "check_exception": True}
        super().runtest()
        for error in (output for output in self.test_outputs if output.output_type == "error"):
            if error.ename != "LabError" or len(error.traceback) > 1:
                self.raise_cell_error("A second run raised", "\n".join(error.traceback))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if isinstance(collector, IPyNbFile):
        report.result += [
            CellAgain.from_parent(
                collector,
                name=f"{first.name} again",
                cell_num=first.cell_num,
                cell=first.cell,
                options=first.options,
            )
            for first in reversed(report.result)
            if not first.cell.source.startswith(LEFT_OUT)
        ]
    return report
