"""Read the file that --replay names: a scenario, or a JSON report that holds some."""

import json
from collections.abc import Collection
from pathlib import Path

from amnesia_check.checks.plan import Location
from amnesia_check.engine.steps import Step, UseTool
from amnesia_check.engine.story import from_data
from amnesia_check.errors import LabError
from amnesia_check.limits import MESSAGE_BYTES


def read_replay(file: Location, tools: Collection[str]) -> list[list[Step]]:
    path = Path(file).expanduser()
    try:
        if path.stat().st_size > MESSAGE_BYTES:
            raise ValueError("it is larger than any report")
        data = json.loads(path.read_bytes())
        checks = data.get("checks") if isinstance(data, dict) else None
        if isinstance(checks, list):
            data = [c["scenario"] for c in checks if isinstance(c, dict) and c.get("scenario")]
            if not data:
                raise ValueError("no check in this report has a scenario")
        scenarios = list(map(from_data, data if isinstance(checks, list) else [data]))
    except OSError as error:
        raise LabError(f"--replay: cannot read {file}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise LabError(f"--replay: {path.name} is not JSON: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise LabError(f"--replay: {path.name} cannot be played: {error}.") from None
    # A file from a colleague must not decide which tools really run.
    used = (step for steps in scenarios for step in steps if isinstance(step, UseTool))
    for name in (n for step in used for n in (step.name, step.beside) if n and n not in tools):
        raise LabError(f"--replay: the scenario calls {name}. If that is safe, give --tool {name}.")
    return scenarios
