"""Any adapter as a target."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from rollcheck.model.claims import Claims
from rollcheck.model.errors import HarnessError
from rollcheck.targets.base import TOO_MANY_SIGNALS, Disturbed
from rollcheck.targets.child import Gone, Hung
from rollcheck.targets.gated import GatedTarget
from rollcheck.targets.host import Host
from rollcheck.targets.protocol import messages
from rollcheck.targets.protocol.audition import audition
from rollcheck.targets.protocol.capabilities import claims_from
from rollcheck.targets.protocol.connection import Mistake
from rollcheck.targets.protocol.store import AdapterSite

AUDITIONS_MAX = 20


class AdapterTarget(GatedTarget):
    """With no `command`, the host serves its factory."""

    steps_budget = 300
    images_budget = 24

    def __init__(self, host: Host, command: Sequence[str] = ()) -> None:
        super().__init__(host)
        self.command, self.claims = command, Claims("adapter")
        self.greeting: messages.Greeting = {"protocol": messages.VERSION, "name": ""}
        try:
            self._meet()
        except BaseException:
            self.close()
            raise

    def _meet(self) -> None:
        for _ in range(AUDITIONS_MAX):
            with suppress(Disturbed), closing(self.open()) as site:
                self.claims = _introduced(site)
                self.greeting = site.greeting
                return audition(site)
        raise HarnessError(TOO_MANY_SIGNALS)

    def open(self, root: Path | None = None) -> AdapterSite:
        return AdapterSite(self.host, self.command, self.claims, self.greeting, root)


def _introduced(site: AdapterSite) -> Claims:
    withdrawn = site.withdrawn()
    try:
        site.connect()
        return claims_from(site.greeting, site.host.capabilities)
    except Mistake as mistake:
        raise site.blame(*mistake.args) from None
    except Gone as gone:
        site.require_undisturbed(withdrawn)
        silent = isinstance(gone, Hung)
        cause = "the reply is not flushed, or has no newline" if silent else "see its stderr"
        raise site.blame(f"the adapter did not start: {gone}", cause) from None
