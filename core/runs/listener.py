"""How a caller follows the work."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..data.dataset import Dataset


@dataclass
class Listener:
    """The callbacks through which a run reports its progress and its notes. By default they do nothing."""

    #: Given the name of a piece of work as it starts, returns the callback for each share of it that is done.
    progress: Callable[[str], Callable[[float], None]] = field(default=lambda name: lambda share: None)
    say: Callable[[str], None] = field(default=lambda text: None)

    def describe(self, data: Dataset) -> None:
        """Tell the user how much was read, and what the reader decided."""
        test = f" and {data.test_rows:,} test rows" if data.test_rows else ""
        self.say(f"Read {len(data.train):,} rows{test}, with {data.feature_count:,} features.")
        for note in data.notes:
            self.say(note)
