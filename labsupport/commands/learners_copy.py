"""Make the folder that a learner works in ready to be opened."""

from pathlib import Path

from labsupport import content
from labsupport.commands import carrying, copying
from labsupport.commands.originals import originals


def prepare(lab: Path) -> list[str]:
    """Bring `lab` up to date, unless it is a checkout. Returns what the learner should be told."""
    if content.is_checkout(lab):
        return []
    if clone := content.clone_of(lab):
        released = originals(clone)
        return copying.update(lab, released) + carrying.carry(clone, lab, released)
    return copying.update(lab)
