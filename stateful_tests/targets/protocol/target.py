"""Any adapter as a target."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from rollcheck.model.calls import Profile
from rollcheck.model.errors import HarnessError
from rollcheck.stateful_tests.targets.base import TOO_MANY_SIGNALS, Disturbed
from rollcheck.stateful_tests.targets.child import Gone, Hung
from rollcheck.stateful_tests.targets.gated import GatedTarget
from rollcheck.stateful_tests.targets.host import Host
from rollcheck.stateful_tests.targets.protocol import messages
from rollcheck.stateful_tests.targets.protocol.audition import audition
from rollcheck.stateful_tests.targets.protocol.capabilities import profile_of
from rollcheck.stateful_tests.targets.protocol.connection import Mistake
from rollcheck.stateful_tests.targets.protocol.site import AdapterSite

AUDITIONS_MAX = 20


class AdapterTarget(GatedTarget):
    """With no `command`, the host serves its factory."""

    steps_budget = 300
    images_budget = 24

    def __init__(self, host: Host, command: Sequence[str] = ()) -> None:
        super().__init__(host)
        self.command, self.profile = command, Profile("adapter")
        self.greeting: messages.Greeting = {"protocol": messages.VERSION, "name": ""}
        try:
            self._meet()
        except BaseException:
            self.close()
            raise

    def _meet(self) -> None:
        for _ in range(AUDITIONS_MAX):
            with suppress(Disturbed), closing(self.open()) as site:
                self.profile = _introduced(site)
                self.greeting = site.greeting
                return audition(site)
        raise HarnessError(TOO_MANY_SIGNALS)

    def open(self, root: Path | None = None) -> AdapterSite:
        return AdapterSite(self.host, self.command, self.profile, self.greeting, root)


def _introduced(site: AdapterSite) -> Profile:
    withdrawn = site.withdrawn()
    try:
        site.connect()
        return profile_of(site.greeting, site.host.features)
    except Mistake as mistake:
        raise site.blame(*mistake.args) from None
    except Gone as gone:
        site.require_undisturbed(withdrawn)
        silent = isinstance(gone, Hung)
        cause = "the reply is not flushed, or has no newline" if silent else "see its stderr"
        raise site.blame(f"the adapter did not start: {gone}", cause) from None
