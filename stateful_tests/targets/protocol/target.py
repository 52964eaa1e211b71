"""Any adapter as a target."""

import logging
from collections.abc import Callable
from contextlib import closing

from rollcheck.model.calls import Profile
from rollcheck.stateful_tests.targets.base import Target
from rollcheck.stateful_tests.targets.child import Gone, Hung
from rollcheck.stateful_tests.targets.host import storage_features
from rollcheck.stateful_tests.targets.protocol.audition import audition
from rollcheck.stateful_tests.targets.protocol.capabilities import profile_of
from rollcheck.stateful_tests.targets.protocol.connection import Mistake
from rollcheck.stateful_tests.targets.protocol.site import AdapterSite, Launcher

NOT_ISOLATED = "no network namespace here: the adapter can reach the network"


class AdapterTarget(Target):
    steps_budget = 300

    def __init__(self, launcher: Launcher, release: Callable[[], None] = lambda: None) -> None:
        self.launcher, self.release = launcher, release
        try:
            with closing(AdapterSite(launcher, Profile("adapter"))) as site:
                self.profile = _introduced(site)
                self.greeting = site.greeting
                if not site.connect().isolated:
                    logging.getLogger("rollcheck").warning(NOT_ISOLATED)
                audition(site)
        except BaseException:
            release()
            raise

    def open(self) -> AdapterSite:
        site = AdapterSite(self.launcher, self.profile)
        site.greeting = self.greeting
        return site

    def close(self) -> None:
        self.release()


def _introduced(site: AdapterSite) -> Profile:
    try:
        site.connect()
        return profile_of(site.greeting, storage_features())
    except Mistake as mistake:
        raise site.blame(*mistake.args) from None
    except Gone as gone:
        silent = isinstance(gone, Hung)
        cause = "the reply is not flushed, or has no newline" if silent else "see its stderr"
        raise site.blame(f"the adapter did not start: {gone}", cause) from None
