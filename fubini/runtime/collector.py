"""Python's full garbage collections, which scan every object each time that a quarter more have been made.

Terms and nodes are many, live long and hold no cycles, so on a large model those scans take a sixth of the time and
find nothing. They are put off until a call ends. The young collections, which find nearly all cycles, go on.
"""

import gc
import weakref

from fubini.runtime.blocks import Block

_NEVER = 2**30  # young collections before a full one
_holders: set[object] = set()


def defer_full_collections(block: Block) -> None:
    """Put full collections off for as long as a block runs, however it ends, unless another block has done so."""
    thresholds = gc.get_threshold()
    if 0 < thresholds[2] < _NEVER:

        def restore(holder: object) -> None:
            gc.set_threshold(*thresholds)
            _holders.discard(holder)

        _holders.add(weakref.ref(block.running(), restore))
        gc.set_threshold(*thresholds[:2], _NEVER)


class Building(Block):
    """A block that makes many objects which will stay."""

    def __enter__(self) -> None:
        defer_full_collections(self)
