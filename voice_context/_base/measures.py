"""What is counted for an operator. A label is one of our own words, never a person's."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

Measure = Literal[
    "calls_ended",
    "calls_refused",
    "problems",
    "injected_tokens",
    "added_seconds",
    "model_requests",
    "model_tokens",
    "model_seconds",
]

observers: list[Callable[[Measure, str, float], None]] = []
"""A sidecar's metrics, while it runs. Any thread may call them."""


def measure(what: Measure, label: str, amount: float = 1) -> None:
    for observe in observers.copy():
        observe(what, label, amount)


@contextmanager
def timed(what: str) -> Iterator[None]:
    """Something that a call waits for."""
    began = time.monotonic()
    try:
        yield
    finally:
        measure("added_seconds", what, time.monotonic() - began)


@dataclass
class Tally:
    """One call's, for the line that is logged as it ends."""

    tokens: int = 0
    problems: set[str] = field(default_factory=set)
