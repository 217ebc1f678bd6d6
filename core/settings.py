"""Change a setting of the whole process for a while, even when several threads fit at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


def shared(manager: Callable[[], AbstractContextManager[None]]) -> Callable[[], AbstractContextManager[None]]:
    """The same context manager, but only the first to come enters it, and only the last to go leaves it.

    Otherwise the second thread would save the first one's passing value, and restore that.
    """
    lock, stack, inside = threading.Lock(), ExitStack(), 0

    @contextmanager
    def enter() -> Iterator[None]:
        nonlocal inside
        with lock:
            if not inside:
                stack.enter_context(manager())
            inside += 1
        try:
            yield
        finally:
            with lock:
                inside -= 1
                if not inside:
                    stack.close()

    return enter
