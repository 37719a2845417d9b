"""Many batches through one stream: several in flight, and those already waiting merged.

The cost of a batch is mostly the cost of a message. A thread draws batches from the source, so that
sending never waits for one more, and a verdict is never held up by a source that has gone quiet.
"""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from grainsort.model.verdicts import Grains, Verdicts, as_grains
from grainsort.rpc.client.sender import join, split
from grainsort.rpc.client.stream import IN_FLIGHT, Stream

_MERGED_GRAINS = 32_768  # No more are drawn from the source while this many wait.
_MERGED_BATCHES = 256


class _Backlog:
    """Batches that have been drawn from the source and not yet sent."""

    def __init__(self, batches: Iterable[Any], feature_names: Sequence[str]) -> None:
        self._waiting: list[Grains] = []
        self._grains = 0
        self._changed = threading.Condition(threading.Lock())
        self.ended = False
        self.error: BaseException | None = None
        threading.Thread(target=self._draw, args=[batches, feature_names], daemon=True).start()

    def take(self, *, wait: bool) -> list[Grains]:
        """All that wait. With `wait`, none means that the source has ended."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.ended or not wait)
            taken, self._waiting, self._grains = self._waiting, [], 0
            self._changed.notify()
        return taken

    def end(self) -> None:
        with self._changed:
            self.ended = True
            self._changed.notify()

    def _draw(self, batches: Iterable[Any], feature_names: Sequence[str]) -> None:
        try:
            for batch in batches:
                grains = as_grains(batch, feature_names).copy()  # The source may refill its buffer.
                with self._changed:
                    self._waiting.append(grains)
                    self._grains += len(grains)
                    self._changed.notify()
                    self._changed.wait_for(self._has_room)
                    if self.ended:
                        return
        except BaseException as error:
            self.error = error
        finally:
            self.end()

    def _has_room(self) -> bool:
        return self.ended or (
            self._grains < _MERGED_GRAINS and len(self._waiting) < _MERGED_BATCHES
        )


def pipeline(
    stream: Stream, batches: Iterable[Any], feature_names: Sequence[str]
) -> Iterator[Verdicts]:
    """Each batch's verdicts, in order. The source's own error comes after all that preceded it."""
    backlog = _Backlog(batches, feature_names)
    groups: deque[tuple[list[int], int]] = (
        deque()
    )  # The batches' sizes, and the messages they made.
    answers: list[Verdicts] = []
    unsent: deque[Grains] = deque()
    in_flight = 0
    try:
        while True:
            while in_flight < IN_FLIGHT:
                if not unsent:
                    if not (taken := backlog.take(wait=not groups)):
                        break
                    unsent += split(taken[0] if len(taken) == 1 else np.concatenate(taken))
                    groups.append(([len(grains) for grains in taken], len(unsent)))
                stream.send(unsent.popleft())
                in_flight += 1
            if not groups:
                break
            answers.append(stream.receive())
            in_flight -= 1
            if len(answers) == groups[0][1]:
                yield from _cut(join(answers), groups.popleft()[0])
                answers = []
        if backlog.error:
            raise backlog.error
    finally:
        backlog.end()
        stream.close()


def _cut(verdicts: Verdicts, sizes: list[int]) -> Iterator[Verdicts]:
    start = 0
    for size in sizes:
        part = slice(start, start := start + size)
        yield Verdicts(verdicts.accepted[part], verdicts.scores[part], verdicts.invalid[part])
