"""Find the learner's copy of the lab."""

from pathlib import Path

from labsupport.errors import LabError


def lab_folder() -> Path:
    """The folder that holds notebooks/ and snippets/: above this notebook, else the checkout."""
    for folder in (Path.cwd(), *Path.cwd().parents, Path(__file__).parents[2]):
        if (folder / "notebooks" / "solutions").is_dir():
            return folder
    raise LabError(
        f"No lab folder (one with notebooks/solutions) is at or above {Path.cwd()}. "
        "Make one with `labsupport start FOLDER`, and open the notebook there."
    )
