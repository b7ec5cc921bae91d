"""Keys, buttons and the pointer."""

from __future__ import annotations

import collections
import dataclasses
import enum

EXIT = "WMClose"
WHEEL = "Wheel"
MOVE = "Motion"
BUTTONS = ("LMB", "RMB", "MMB")
WHEEL_NOTCH = 120

_QUEUE_LIMIT = 1 << 16  # Many programs never read their events.


class EventType(enum.IntEnum):
    Move = 0
    Press = 1
    Release = 2


@dataclasses.dataclass
class Event:
    """Something that the user did. `pos` is where the pointer was, from 0 to 1 on each axis."""

    type: EventType = EventType.Move
    key: str = ""
    pos: tuple[float, float] = (0.0, 0.0)
    modifier: list[str] = dataclasses.field(default_factory=list)
    delta: tuple[int, int] = (0, 0)


class HeldKeys(set[str]):
    """The keys that are down. The bare name of a modifier stands for either of its keys."""

    def follow(self, event: Event) -> None:
        if event.type == EventType.Press:
            self.add(event.key)
        elif event.type == EventType.Release:
            self.discard(event.key)

    def has_any(self, *keys: str) -> bool:
        return any(f"{key}{side}" in self for key in keys for side in ("", "_L", "_R"))


class Input:
    """The live state of one window's keys and pointer, and the events that nobody has taken."""

    def __init__(self) -> None:
        self.queue: collections.deque[Event] = collections.deque(maxlen=_QUEUE_LIMIT)
        self.held = HeldKeys()
        self.cursor = (0.0, 0.0)
        self.should_close = False
        # Since the last frame, with the characters typed. Widgets see these first.
        self.arrived: list[Event | str] = []

    def post(self, kind: EventType, key: str, delta: tuple[int, int] = (0, 0)) -> None:
        modifiers = [name for name in ("Shift", "Control", "Alt") if self.held.has_any(name)]
        event = Event(kind, key, self.cursor, modifiers, delta)
        self.held.follow(event)
        self.arrived.append(event)

    def request_close(self) -> None:
        self.should_close = True
        self.post(EventType.Press, EXIT)

    def take_arrived(self) -> list[Event | str]:
        arrived, self.arrived = self.arrived, []
        return arrived
