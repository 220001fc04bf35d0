"""Grade each solution and each second fix on many seeds, since a right fix must pass on all.

python tools/seeds.py [COUNT [EXERCISE ...]]
"""

import sys
from dataclasses import replace
from pathlib import Path

from bench import saved
from default_lab import use_default_lab
from labsupport.notebook import exercises
from labsupport.notebook.grading.findings import findings

OTHER_FIXES = Path(__file__).parents[1] / "tests" / "exercises" / "other_fixes"


def main(count: str = "20", *names: str) -> int:
    use_default_lab()
    refused, seeds = 0, list(range(int(count)))
    for name in names or exercises.names():
        exercise = replace(exercises.load(name), test="")  # a learner's test has no seed
        others = (file.read_text(encoding="utf-8") for file in OTHER_FIXES.glob(f"{name}.py"))
        for which, source in zip(
            ("solution", "second fix"), [exercise.solution, *others], strict=False
        ):
            # Chroma's search is approximate, and misses more among the notes of many grades.
            batches = [[seed] for seed in seeds] if "Chroma" in source else [seeds]
            with saved(source) as bot:
                found = [each for batch in batches for each in findings(bot, exercise, batch)]
            print(f"{name}, {which}: {found or f'passed on {count} seeds'}", flush=True)
            refused += bool(found)
    return refused


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
