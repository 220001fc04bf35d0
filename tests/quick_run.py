"""`--quick` runs a sample of each file: its first test, and every nth after that."""

from collections import Counter
from fnmatch import fnmatch

import pytest

ALL, NONE = 1, 0
# The first pattern that fits a file gives its n. A new file needs a line only if it is slow.
EVERY_NTH = {
    "tests/rules/*": ALL,
    "notebooks/0[16]_*": ALL,  # a cell needs those before it
    "notebooks/*": NONE,
    "tests/browser/test_lesson_01_*": ALL,
    "tests/browser/test_*": NONE,
    "tests/commands/test_working_in_a_copy.py": NONE,
    "tests/exercises/test_blind_fixes.py": 23,
    "tests/exercises/test_half_fixes.py": 23,
    "tests/snippets/test_faults.py": 47,
    "tests/snippets/test_nearly_full_redis.py": NONE,
    "tests/snippets/test_the_test_file.py": NONE,
    "tests/snippets/test_together.py": NONE,
    "tests/test_real_server_cells.py": NONE,
    "tests/test_released.py": NONE,
    "tests/test_start.py": NONE,
    "*": 11,  # a prime, so that it does not always meet the same parameter
}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run a sample of every area")


def every_nth(file, config):
    name = file.relative_to(config.rootpath).as_posix()
    return next(n for pattern, n in EVERY_NTH.items() if fnmatch(name, pattern))


@pytest.hookimpl(tryfirst=True)  # so that -k and -m choose among the sample
def pytest_collection_modifyitems(config, items):
    if not config.getoption("quick"):
        return
    seen, chosen, others = Counter(), [], []
    for item in items:
        n = NONE if item.get_closest_marker("installs") else every_nth(item.path, config)
        (chosen if n and seen[item.path] % n == 0 else others).append(item)
        seen[item.path] += bool(n)
    items[:] = chosen
    config.hook.pytest_deselected(items=others)
