"""The harness's calls, as requests to Codex."""

from contextlib import ExitStack, closing, nullcontext, suppress
from functools import partial
from pathlib import Path

from rollcheck.faults.lines import header_of
from rollcheck.faults.storage.base import Process
from rollcheck.faults.storage.gated import Gated
from rollcheck.faults.storage.points import Points
from rollcheck.model import calls
from rollcheck.model.calls import Call, Interlude, ListedTurn, Outcome
from rollcheck.model.claims import Claims, Death
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.model.script import DEFAULT_CWD, TOKEN
from rollcheck.targets.child import Gone
from rollcheck.targets.codex.client import Client
from rollcheck.targets.codex.home import ARGUMENTS, PROVIDERS, REMOTE, Home
from rollcheck.targets.codex.installation import Installation
from rollcheck.targets.host import Host
from rollcheck.targets.store import Declined, Store, paged
from rollcheck.targets.tables import shown

HELLO = {
    "clientInfo": {"name": "rollcheck", "version": "0"},
    "capabilities": {"experimentalApi": True},
}
TOOL = {"type": "function", "name": "ping", "description": "p", "inputSchema": {"type": "object"}}
INSTRUCTIONS = {"baseInstructions": "Be brief."}  # Codex does not restore them on resume.
THREADS_A_PAGE = 2  # So that a scenario's few threads need a cursor.
LISTED_TYPES = ("userMessage", "agentMessage")


class CodexStore(Store):
    files: Home
    effects = ("cancel", "error")

    def __init__(
        self, claims: Claims, storage: Gated, host: Host, installation: Installation
    ) -> None:
        super().__init__(claims, Home(storage, release=installation.release), host.passed)
        self.host, self.installation = host, installation
        self.remote: set[str] = set()  # Threads that were loaded with that provider.

    def launch(self) -> Process:
        home, root = self.files, self.storage.path.parent
        home.configure(self.installation)
        command = [str(self.installation.binary), *ARGUMENTS]
        child = self.host.start(command, home.environment(), root, self.errors)
        self.client = Client(child, lambda: self.player, bool(self.installation.hooks))
        return child

    def greet(self) -> None:
        self.agent: str = self.client.request("initialize", HELLO).get("userAgent", "")
        self.client.child.send({"method": "initialized"})

    def connected(self) -> Client:
        self.connect()
        return self.client

    def introduce(self) -> tuple[str, str]:
        """Its user agent, and its answer to an unknown method, which lists the known ones."""
        binary = self.installation.binary
        try:
            self.connected().request("rollcheck/methods", {})
        except Declined as declined:
            return self.agent, str(declined)
        except Gone as gone:
            cause = f"{gone} ({self.errors.last_line() or 'nothing on stderr'})"
            raise HarnessError(f"{binary} does not run as codex app-server: {cause}") from None
        raise HarnessError(f"{binary} is not Codex: it accepts an unknown method")

    def hook_hashes(self) -> dict[str, str]:
        """Codex runs a hook only if its configuration holds the hash that Codex gave for it."""
        try:
            listed = self.connected().request(
                "hooks/list", {"cwds": [str(self.storage.path.parent)]}
            )
        except (Declined, Gone):
            return {}
        prefix = f"{self.storage.path / 'config.toml'}:"
        ours = (hook for hook in listed["data"][0]["hooks"] if hook["key"].startswith(prefix))
        return {hook["key"].removeprefix(prefix): hook["currentHash"] for hook in ours}

    def call(self, call: Call, points: Points | None = None) -> Outcome:
        """A race holds the call before one of its commits, while other processes project."""
        thread = getattr(call, "thread", None)
        if not (thread and points and points.projectors) or points.interlude:
            return super().call(call, points)
        with ExitStack() as ending:
            rivals = [self.on(self.storage) for _ in range(points.projectors.count)]
            for rival in rivals:
                ending.callback(rival.stop, "kill")
                with suppress(Gone):
                    rival.connect()
            action = partial(_project, [rival.client for rival in rivals], thread)
            points.interlude = Interlude(f"db.commit#{sum(points.projectors.schedule) - 1}", action)
            outcome = super().call(call, points)
        if points.interlude in points.fired:
            points.fired[points.projectors] = ""
        return outcome

    def perform(self, call: Call) -> Outcome:
        self.client.begin(call.thread if isinstance(call, calls.Converse) else None)
        return self._dispatch(self.client, call)._replace(saved=self.client.saved)

    def _dispatch(self, client: Client, call: Call) -> Outcome:
        cwd = self.installation.cwd
        if isinstance(call, calls.Start):
            mode = "legacy" if call.legacy else "paginated"
            params = {"historyMode": mode, "cwd": cwd(DEFAULT_CWD), "dynamicTools": [TOOL]}
            params |= {"modelProvider": REMOTE} if call.remote else {}
            return Outcome("ok", thread=self._load(client, "thread/start", params | INSTRUCTIONS))
        assert not isinstance(call, calls.Exit)
        thread: Json = {"threadId": call.thread}
        loading = thread | INSTRUCTIONS | {"excludeTurns": True}
        match call:
            case calls.Converse(_, script):
                self.files.arm_hook(script.mishap)
                if script.prompt is None:
                    client.request("thread/compact/start", thread)
                else:
                    said = [{"type": "text", "text": script.user_text}]
                    said += [{"type": "image", "url": script.image_url}] if script.image_url else []
                    client.request("turn/start", thread | {"input": said, "cwd": cwd(script.cwd)})
                client.finish_turn()
                return Outcome("ok", turn=client.turn, ending=client.ending)
            case calls.Delete():
                client.request("thread/delete", thread)
            case calls.Archive():
                client.request("thread/archive", thread)
            case calls.Resume(_, unarchive):
                if unarchive:
                    with suppress(Declined):
                        client.request("thread/unarchive", thread)
                self._load(client, "thread/resume", loading | self._provider(call.thread))
            case calls.Fork(_, through):
                loading |= self._provider(call.thread) | {"lastTurnId": through}
                return Outcome("ok", thread=self._load(client, "thread/fork", loading))
            case calls.Revert(_, before):
                self._load(client, "thread/revert", thread | {"beforeTurnId": before})
            case calls.RollBack(_, turns):
                client.request("thread/rollback", thread | {"numTurns": turns})
        return Outcome("ok")

    def _load(self, client: Client, method: str, params: Json) -> str:
        thread = client.request(method, params)["thread"]
        self.files.current[thread["id"]] = Path(thread.get("path") or "").name
        if params.get("modelProvider"):
            self.remote.add(thread["id"])
        return str(thread["id"])

    def _provider(self, thread: str) -> Json:
        """Unless it is named again, a fork gets the configured provider and not its source's."""
        logged = (
            header_of(log).payload.get("model_provider") for log in self.files.lineage(thread)
        )
        return {"modelProvider": REMOTE} if thread in self.remote or REMOTE in logged else {}

    def threads(self) -> list[str]:
        return paged(self._page_of_threads)

    def _page_of_threads(self, cursor: str | None) -> tuple[list[str], str | None]:
        params = {"modelProviders": list(PROVIDERS), "limit": THREADS_A_PAGE, "cursor": cursor}
        with self.reading("thread/list", (Declined, Gone)):
            page = self.connected().request("thread/list", params)
        return [thread["id"] for thread in page["data"]], page["nextCursor"]

    def stop(self, death: Death | None, unsynced: str = "lost") -> bool:
        with closing(self.client) if self.process else nullcontext():
            return super().stop(death, unsynced)

    def page(
        self, thread: str, size: int, descending: bool, cursor: str | None
    ) -> tuple[list[ListedTurn], str | None]:
        """An error is left to the listing's invariants, since Codex lists only once it can."""
        if not self.files.lineage(thread):  # It has no file, and no listing, before its first turn.
            return [], None
        order = "desc" if descending else "asc"
        params = {"threadId": thread, "itemsView": "full", "sortDirection": order, "limit": size}
        with self.reading("thread/turns/list", (Gone,)):
            page = self.connected().request("thread/turns/list", params | {"cursor": cursor})
        return list(map(_listed, page["data"])), page["nextCursor"]


def _project(rivals: list[Client], thread: str) -> None:
    """A fork first catches its source's projection up. An ephemeral one stores nothing else."""
    fork = {"threadId": thread, "ephemeral": True, "excludeTurns": True}
    with suppress(Gone):
        for rival, number in [(rival, rival.send("thread/fork", fork)) for rival in rivals]:
            with suppress(Declined):
                rival.reply_to(number)


def _listed(turn: Json) -> ListedTurn:
    said = (shown(item)[1] for item in turn["items"] if item["type"] in LISTED_TYPES)
    tokens = tuple(found[1] for text in said if (found := TOKEN.search(text)))
    return ListedTurn(turn["id"], turn["status"], tokens)
