"""One call on its way through its points: where its faults fall, and the images that it leaves."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from rollcheck.faults.storage.images import Image, Write
from rollcheck.model.calls import (
    AFTER,
    END,
    EveryCrash,
    Fault,
    Interlude,
    Projectors,
    Strike,
    numbered,
)

FLOAT = re.compile(rb'": ?-?\d+\.\d')


class Countdown:
    """Counts the occurrences of the point that a strike names."""

    def __init__(self, strike: Strike) -> None:
        self.strike, self.name = strike, strike.point
        self.left = int(strike.at.partition("#")[2] or 1)

    def ends_at(self, point: str, struck: bool) -> bool:
        kind = point.partition(":")[0]
        if self.left == 0:
            return self.strike.lasting and kind == self.name.partition(":")[0]
        if self.strike.point != AFTER:
            self.left -= self.name in (point, kind)
        elif struck:
            self.left, self.name = self.left - 1, point
        return self.left == 0


class Look(NamedTuple):
    """The storage before a point."""

    at: str
    image: Image
    write: Write | None
    requests: int  # How many the call had made to the model.
    replied: bool
    place: int  # Of the point, among those passed.


class CrashImage(NamedTuple):
    strike: Strike  # Running the step with this gives the image again.
    image: Image
    look: Look
    state: Hashable  # Equal for equal bytes, unless one has had its reply and so must show more.
    kind: Hashable  # Equal for images that are likely to recover in the same way.
    family: Hashable  # Coarser than `kind`.


class Points:
    """`earlier` are the points of the step's earlier calls, from which a strike counts on."""

    def __init__(self, faults: Sequence[Fault] = (), earlier: Sequence[str] = ()) -> None:
        self.faults, self.earlier = faults, earlier
        self.countdowns: list[Countdown] = []
        self.projectors: Projectors | None = None
        self.interlude: Interlude | None = None
        self.sweeping = False
        for fault in faults:
            if isinstance(fault, Strike):
                self.countdowns.append(Countdown(fault))
            elif isinstance(fault, Projectors):
                self.projectors = self.projectors or fault
            elif isinstance(fault, Interlude):
                self.interlude = fault
            elif isinstance(fault, EveryCrash):
                self.sweeping = True
        self.passed: list[str] = []
        self.marked: list[int] = []  # The places in `passed` where a strike fell.
        self.fell: dict[int, Strike | Interlude] = {}  # By place.
        self.files: dict[int, str] = {}
        self.fired: dict[Fault, str] = {}  # Each with its first point, if it has points.
        self.death: Strike | None = None
        self.ended = False  # The reply has come.
        self.looks: list[Look] = []
        for point in earlier if self.countdowns else ():
            self._due(point)

    @property
    def struck(self) -> bool:
        """Before the reply."""
        disturbed = self.interlude and self.interlude.disturbs and self.interlude in self.fired
        return bool(disturbed) or any(self.passed[place] != END for place in self.marked)

    @property
    def failed(self) -> bool:
        return any(isinstance(each, Strike) and each.effect == "error" for each in self.fired)

    @property
    def awaits_end(self) -> bool:
        return self.sweeping or any(each.name == END for each in self.countdowns)

    @property
    def wants_more(self) -> bool:
        """Whether what the store writes after its reply is of interest too."""
        waiting = any(each.strike.death and each.left for each in self.countdowns)
        return not self.death and (waiting or self.sweeping)

    def name_file(self, name: str) -> None:
        """The one that the next point acts on."""
        self.files[len(self.passed)] = name

    def reach(self, point: str, effects: Sequence[str] = ()) -> Strike | None:
        """The strike that falls here, if it is a death or has one of the effects."""
        self.passed.append(point)
        for strike in self._due(point):
            if strike.death or strike.effect in effects:
                self.marked.append(len(self.passed) - 1)
                self.fell[len(self.passed) - 1] = strike
                self.fired.setdefault(strike, point)
                self.death = strike if strike.death else self.death
                return strike
        return None

    def interlude_at(self, point: str) -> Interlude | None:
        """The one that is to begin before this point is reached."""
        interlude = self.interlude
        if interlude is None or interlude in self.fired or self.ended:
            return None
        name, _, nth = interlude.at.partition("#")
        met = [name in (p, p.partition(":")[0]) for p in (*self.earlier, *self.passed, point)]
        if not met[-1] or sum(met) != int(nth or 1):
            return None
        self.fired[interlude], self.fell[len(self.passed)] = point, interlude
        return interlude

    def _due(self, point: str) -> list[Strike]:
        return [each.strike for each in self.countdowns if each.ends_at(point, bool(self.marked))]

    def shown(self) -> tuple[str, ...]:
        shown = self.passed[:]
        for place in self.marked:
            shown[place] += "!"
        return tuple(shown)

    def keep(self, point: str, image: Image, write: Write | None = None) -> None:
        """The storage as it is just before this point is reached."""
        nth = self.earlier.count(point) + self.passed.count(point) + 1
        requests = sum(each.startswith("model.") for each in self.passed)
        at, place = numbered(point, nth), len(self.passed)
        self.looks.append(Look(at, image, write, requests, self.ended, place))

    def images(self) -> Iterator[CrashImage]:
        """The distinct ones."""
        found, floats = set(), False
        for look in self.looks:
            for strike, image in look.image.crashes(look.at, look.write):
                if (state := (image.state(), look.replied)) not in found:
                    found.add(state)
                    death = strike.effect, strike.cut, strike.unsynced
                    # A loader starts from the last record, where a float is the rarest value.
                    kind = death, strike.point, floats, look.replied
                    torn = strike.cut not in ("nothing", "in-character")
                    by_point = strike.point == END or (strike.effect == "kill" and not torn)
                    yield CrashImage(strike, image, look, state, kind, kind if by_point else death)
            if look.write:
                floats = FLOAT.search(look.write.data) is not None
