"""Step 3: spares, and then marked members, are let in while a name has too few."""

from collections.abc import Sequence

from dnssource.derive.select.marks import DOWN, TAKEN_OUT, Mark, worst
from dnssource.derive.select.members import Tolerated


def tolerated_by(unmarked: int, groups: Sequence[tuple[int, int]], floor: int) -> Tolerated:
    """The sums of marks that are published, in the order of their return. Empty where unmarked members suffice.

    `groups` has the size of each sum, mildest first. A whole group returns at once, so that no single node takes all
    of the traffic.
    """
    listed = reachable = unmarked
    if listed >= floor:
        return ()
    tolerated = []
    for marks, size in _in_order_of_return(groups):
        if listed and marks >= DOWN:
            break
        # Unreachable members may be dead, so they are no reason to keep the Excluded out.
        if (reachable if worst(marks) is Mark.Excluded else listed) < floor:
            tolerated.append(marks)
            listed += size
            reachable += 0 if marks & Mark.Unreachable else size
    return tuple(tolerated)


def _in_order_of_return(groups: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Mildest first, but an Unreachable node that was also taken out comes after the Excluded that are sound."""
    sound = [
        marks for marks, _ in groups if worst(marks) is Mark.Excluded and not marks & (Mark.Unreachable | TAKEN_OUT)
    ]

    def place(group: tuple[int, int]) -> tuple[int, int]:
        marks = group[0]
        waits = sound and worst(marks) is Mark.Unreachable and marks & TAKEN_OUT
        return (sound[-1], marks) if waits else (marks, 0)

    return sorted(groups, key=place)
