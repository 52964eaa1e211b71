"""One call of a real program on its way through the gate: its faults, points and crash images."""

import re
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rollcheck.faults.storage.images import Image, Write
from rollcheck.faults.storage.points import Trigger, numbered
from rollcheck.model.calls import END, Injection, Strike
from rollcheck.targets.base import CrashImage, Site

FLOAT = re.compile(rb'": ?-?\d+\.\d')


class Look(NamedTuple):
    """The folder before a point."""

    at: str
    image: Image
    write: Write | None
    requests: int
    replied: bool


class Passage:
    def __init__(self, injections: Sequence[Injection] = (), sweeping: bool = False) -> None:
        self.triggers = [Trigger(each) for each in injections if isinstance(each, Strike)]
        self.points: list[str] = []
        self.requests = 0  # To the model.
        self.struck = self.failed = False  # By any fault, and by an error.
        self.death: Strike | None = None
        self.full: set[str] = set()  # Files whose last write was short, so that the next fails.
        self.looks: list[Look] | None = [] if sweeping else None
        self.replied, self.ended = threading.Event(), False
        self.awaits_end = sweeping or any(each.name == END for each in self.triggers)

    @property
    def wants_more(self) -> bool:
        """Whether what the store writes after its reply is of interest too."""
        waiting = any(each.strike.death and each.left for each in self.triggers)
        return not self.death and (waiting or self.looks is not None)

    def reach(self, point: str, effects: Sequence[str] = ()) -> Strike | None:
        """The strike that falls here, if it is a death or has one of the effects."""
        fired = [each.strike for each in self.triggers if each.fires(point)]
        strike = next((each for each in fired if each.death or each.effect in effects), None)
        self.points.append(f"{point}!" if strike else point)
        self.requests += point.startswith("model.")
        self.struck |= strike is not None and point != END
        self.failed |= strike is not None and strike.effect == "error"
        if strike and strike.death:
            self.death = strike
        return strike

    def keep(self, point: str, image: Image, write: Write | None = None) -> None:
        assert self.looks is not None
        at = numbered([*(each.removesuffix("!") for each in self.points), point])
        self.looks.append(Look(at, image, write, self.requests, self.ended))

    def images(self, open_site: Callable[[Image], Site], storage: Hashable) -> Iterator[CrashImage]:
        """The distinct ones. After the reply the same bytes must show more."""
        found, floats = set(), False
        for look in self.looks or ():
            point = look.at.partition("#")[0]
            for strike, image in look.image.crashes(look.at, look.write):
                if (state := (storage, image.state(), look.replied)) not in found:
                    found.add(state)
                    # A loader starts from the last record, where a float is the rarest value.
                    kind = strike.effect, strike.cut, strike.unsynced, point, floats, look.replied
                    torn = strike.cut not in ("nothing", "in-character")
                    by_point = point == END or (strike.effect == "kill" and not torn)
                    family, opener = kind if by_point else kind[:3], partial(open_site, image)
                    yield CrashImage(
                        strike, look.requests, state, kind, opener, look.replied, family
                    )
            if look.write:
                floats = FLOAT.search(look.write.data) is not None
