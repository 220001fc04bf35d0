"""The times that a user types, and those that ids hold. All are seconds since 1970."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from amnesia_check.errors import LabError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])")
_GREGORIAN = 0x01B21DD213814000  # a UUID counts tenths of a microsecond from the year 1582
_UUID6 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-6([0-9a-f]{3})-")
_RUN = re.compile(r"(?:lc_run|run)--?([0-9a-f]{8})-([0-9a-f]{4})-7")


def duration(given: str | timedelta, option: str) -> float:
    if isinstance(given, timedelta) and given >= timedelta():
        return given.total_seconds()
    if str(given) == "0":
        return 0
    if not (found := _DURATION.fullmatch(str(given).strip())):
        raise LabError(f"{option} takes a length of time such as 30m, 12h or 2d, not {given!r}.")
    return float(found[1]) * _UNITS[found[2]]


def moment(given: str | datetime | timedelta, option: str) -> float:
    """A time with no zone is in UTC, as those of a story are."""
    if isinstance(given, timedelta) or _DURATION.fullmatch(str(given).strip()):
        return max(time.time() - duration(given, option), 0)  # type: ignore[arg-type]
    with suppress(ValueError):
        when = datetime.fromisoformat(str(given).strip())
        seconds = when.replace(tzinfo=when.tzinfo or UTC).timestamp()
        if seconds > time.time():
            raise LabError(f"{option} {given} is in the future. A time with no zone is in UTC.")
        return max(seconds, 0)
    raise LabError(
        f"{option} takes a time such as 2026-03-02 or 2026-03-02T09:00+01:00, or a length of time "
        f"such as 26h, not {given!r}."
    )


def in_utc(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def saved_at(checkpoint_id: str) -> float:
    """0 for an id that holds no time."""
    found = _UUID6.match(checkpoint_id)
    return (int("".join(found.groups()), 16) - _GREGORIAN) / 1e7 if found else 0


def first_id_at(seconds: float) -> str:
    """No checkpoint that was saved from then on has a lower id."""
    digits = f"{int(max(seconds, 0) * 1e7) + _GREGORIAN:015x}"
    return f"{digits[:8]}-{digits[8:12]}-6{digits[12:]}-0000-000000000000"


def model_called_at(message_id: str | None) -> float | None:
    """LangChain names a reply after its model call, whose id holds the time of its start."""
    found = _RUN.match(str(message_id))
    return int("".join(found.groups()), 16) / 1000 if found else None
