"""The checks as tests. Nothing here is a plugin: a test file has to ask for it."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import pytest

from amnesia_check.checks.plan import Location
from amnesia_check.checks.report import NothingJudged, Report
from amnesia_check.checks.run import diagnose
from amnesia_check.checks.table import SEQUENCES, select
from amnesia_check.errors import LabError


def memory_tests(
    bot: Location,
    *,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    all: bool = False,
    **options: Any,
) -> Callable[[str], None]:
    """One test a check: `test_memory = memory_tests("bot.py")`. Options as for `diagnose`."""
    names = select(only or [SEQUENCES] * bool(options.get("replay")), skip)

    @cache
    def outcome() -> Report | LabError:
        try:
            return diagnose(bot, only=names, **options)
        except NothingJudged as error:
            return error.report if error.report.unknown else error
        except LabError as error:
            return error

    @pytest.mark.parametrize("check", names)
    def test_memory(check: str) -> None:
        report = outcome()
        if isinstance(report, LabError):
            pytest.fail(f"No verdict. {report}", pytrace=False)
        result = report.checks[names.index(check)]
        if result.status in ("skip", "unknown"):
            pytest.skip(result.evidence)
        if result.status == "fail":
            details = [f"{label.title()}: {text}" for label, text in result.details().items()]
            pytest.fail("\n".join([*result.lines(), *details]), pytrace=False)

    return test_memory
