import pytest

from amnesia_check.engine.waiting import stillness

WORKING = [poll * 0.002 for poll in range(200)]  # a fifth of a core


@pytest.mark.parametrize(
    "cpu_seconds, extra_seconds, first_still_poll",
    [
        ([3.0] * 200, 0, 25),
        ([3.0] * 200, 1, 125),
        (WORKING, 0, None),
        (WORKING[:50] + [1.0] * 150, 0, 75),
    ],
    ids=["blocked", "blocked, where a turn sleeps anyway", "slow", "slow, then blocked"],
)
def test_only_a_process_that_stops_working_is_still(cpu_seconds, extra_seconds, first_still_poll):
    is_still = stillness(iter(cpu_seconds).__next__, extra_seconds)
    assert next((poll for poll in range(1, 201) if is_still()), None) == first_still_poll
