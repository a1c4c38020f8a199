"""Python's full garbage collections, which scan every object each time that a quarter more have been made.

Terms and nodes are many, live long and hold no cycles, so on a large model those scans take a sixth of the time and
find nothing. They are put off until a call ends. The young collections, which find nearly all cycles, go on
at longer intervals.
"""

import gc
import weakref

from fubini.runtime.blocks import Block

_NEVER = 2**30  # young collections before a full one
_YOUNG = 50_000  # new objects before a young collection: at Python's 700, short-lived ones are scanned for nothing
_holders: set[object] = set()


def defer_full_collections(block: Block) -> None:
    """Put full collections off for as long as a block runs, however it ends, unless another block has done so."""
    thresholds = gc.get_threshold()
    if 0 < thresholds[2] < _NEVER:

        def restore(holder: object) -> None:
            gc.set_threshold(*thresholds)
            _holders.discard(holder)

        _holders.add(weakref.ref(block.running(), restore))
        gc.set_threshold(thresholds[0] and max(thresholds[0], _YOUNG), thresholds[1], _NEVER)


class Building(Block):
    """A block that makes many objects which will stay."""

    def __enter__(self) -> None:
        defer_full_collections(self)
