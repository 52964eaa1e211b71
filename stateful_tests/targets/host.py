"""Which storage faults this host lets the harness inject into another process."""

import logging
import os
import sys
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Self

from rollcheck.model.calls import Call, Outcome, Profile, Start, Strike
from rollcheck.model.errors import HarnessError
from rollcheck.stateful_tests.targets.child import Child, Launch, executable
from rollcheck.stateful_tests.targets.traced import TracedSite

GATED = frozenset({"io-errors", "short-writes"})
TRACED = frozenset({"images", "power-loss"})


class _Probe(TracedSite):
    """A program that appends two bytes to a file for each line that it is sent."""

    def launch(self) -> Launch:
        loop = "while input(): print(open('store/log', 'ab', 0).write(b'ab'), flush=True)"
        return executable([sys.executable, "-IS", "-c", loop], {}, self.root)

    def greet(self, child: Child) -> None:
        pass

    def perform(self, call: Call) -> Outcome:
        self.connect().send(b"write")
        self.connect().receive()
        return Outcome("ok")

    def sibling(self, root: Path | None) -> Self:
        return type(self)(self.profile, root)


def probe() -> tuple[frozenset[str], str]:
    """The features that work when tried, and why the others do not."""
    if os.environ.get("ROLLCHECK_TRACING") == "off":
        return frozenset(), "ROLLCHECK_TRACING is off"
    if sys.platform != "linux":
        return frozenset(), "tracing needs Linux"
    features: frozenset[str] = frozenset()
    with closing(_Probe(Profile("probe", features=GATED | TRACED))) as site:
        try:
            site.call(Start(), [Strike("error", "log.append", "half")])
            if site.files() != {"log": b"a"}:
                return features, "this host offers no seccomp listener"
            features = GATED
            site.sweep(Start(), ())
        except HarnessError as error:
            return features, str(error)
    return GATED | TRACED, ""


@cache
def storage_features() -> frozenset[str]:
    """For the profile of a `TracedSite`. File-system points can be struck with any of them."""
    features, reason = probe()
    if missing := sorted((GATED | TRACED) - features):
        logging.getLogger("rollcheck").warning("not checking %s: %s", ", ".join(missing), reason)
    return features
