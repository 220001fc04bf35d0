"""Cut a failing scenario down, in few tries, since each one is played to a slow bot."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from amnesia_check.engine.steps import Answer, Ask, Line, Overlap, Step, Stop, Tell, UseTool

# Plays steps. If they fail in the same way, it gives those that were needed to get there.
Fails = Callable[[Sequence[Step]], list[Step] | None]


def shrink(steps: list[Step], fails: Fails) -> list[Step]:
    """Until no step can be left out, and none made plainer."""
    tried = {tuple(steps)}
    while True:
        before = steps
        for at in reversed(range(len(steps))):
            for plainer in [[], *([each] for each in _plainer(steps[at]))] if steps[at:] else ():
                candidate = (*steps[:at], *plainer, *steps[at + 1 :])
                if candidate and candidate not in tried:
                    tried.add(candidate)
                    if smaller := fails(candidate):
                        steps = smaller
                        tried.add(tuple(steps))
                        break
        if steps == before:
            return steps


def _plainer(step: Step) -> Iterator[Step]:
    match step:
        case Overlap(first, second):
            yield from (first, second)
        case Stop(line):
            yield line
            yield Stop(replace(line, replica="A"))
        case Ask(about) if about[1:]:
            yield from (replace(step, about=(each,)) for each in about)
        case Tell():
            yield replace(step, ending="", reply_ending="")
        case UseTool():
            yield replace(step, beside="")
        case Answer(twice=True):
            yield replace(step, twice=False)
    if isinstance(step, Line):
        yield from (replace(step, trouble=""), replace(step, replica="A"))
