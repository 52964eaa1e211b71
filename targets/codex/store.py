"""The harness's calls, as requests to Codex."""

from pathlib import Path
from typing import Any, Self

from rollcheck.model import calls
from rollcheck.model.calls import Call, ListedTurn, Outcome, Request
from rollcheck.model.claims import Claims, Death
from rollcheck.model.codex.observations import LogFile, Rows
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.model.script import DEFAULT_CWD
from rollcheck.targets import rollouts
from rollcheck.targets.base import Snapshot
from rollcheck.targets.child import Child, Gone
from rollcheck.targets.codex.client import Client, Declined, Play
from rollcheck.targets.codex.home import ARGUMENTS, PROJECTION, Home, is_stored
from rollcheck.targets.codex.installation import Installation
from rollcheck.targets.gated import GatedSite
from rollcheck.targets.host import Host

HELLO = {
    "clientInfo": {"name": "rollcheck", "version": "0"},
    "capabilities": {"experimentalApi": True},
}
TOOL = {"type": "function", "name": "ping", "description": "p", "inputSchema": {"type": "object"}}
INSTRUCTIONS = {"baseInstructions": "Be brief."}  # Codex does not restore them on resume.
PAGES_MAX = 1000


class CodexSite(GatedSite):
    client: Client

    def __init__(
        self, host: Host, installation: Installation, claims: Claims, root: Path | None = None
    ) -> None:
        super().__init__(host, claims, root)
        self.installation, self.home = installation, Home(self.folder)
        self.play = Play()
        self.agent = ""

    def launch(self) -> Child:
        self.home.configure(self.installation)
        command = [str(self.installation.binary), *ARGUMENTS]
        return self.host.start(command, self.home.environment(), self.root, self.storage.errors)

    def greet(self, child: Child) -> None:
        self.client = Client(child, self.reach)
        self.agent = self.client.request("initialize", HELLO).get("userAgent", "")
        child.send({"method": "initialized"})

    def connected(self) -> Client:
        self.connect()
        return self.client

    def rival(self) -> Self:
        rival = super().rival()
        rival.home = Home(self.folder)
        vars(rival).pop("client", None)
        return rival

    def stored(self, path: str) -> bool:
        return is_stored(path)

    def projection_files(self) -> list[Path]:
        return list(self.folder.glob(f"{PROJECTION}*"))

    def relocate(self, snapshot: Snapshot) -> None:
        self.home.relocate(snapshot.origin)

    def requests(self) -> tuple[Request, ...]:
        return tuple(self.play.requests)

    def introduce(self) -> tuple[str, str]:
        """Its user agent, and its answer to an unknown method, which lists the known ones."""
        binary = self.installation.binary
        try:
            self.connected().request("rollcheck/methods", {})
        except Declined as declined:
            return self.agent, str(declined)
        except Gone as gone:
            cause = f"{gone} ({self.storage.errors.last_line() or 'nothing on stderr'})"
            raise HarnessError(f"{binary} does not run as codex app-server: {cause}") from None
        raise HarnessError(f"{binary} is not Codex: it accepts an unknown method")

    def hook_hashes(self) -> dict[str, str]:
        """Codex runs a hook only if its configuration holds the hash that Codex gave for it."""
        try:
            listed = self.connected().request("hooks/list", {"cwds": [str(self.root)]})
        except (Declined, Gone):
            return {}
        prefix = f"{self.folder / 'config.toml'}:"
        ours = (hook for hook in listed["data"][0]["hooks"] if hook["key"].startswith(prefix))
        return {hook["key"].removeprefix(prefix): hook["currentHash"] for hook in ours}

    def perform(self, call: Call) -> Outcome:
        self.play = Play(call.script if isinstance(call, calls.Converse) else None)
        try:
            self.connected().play = self.play
            outcome = self._dispatch(self.client, call)
        except Declined as declined:
            outcome = Outcome("refused" if declined.refused else "error", message=str(declined))
        return outcome._replace(saved=self.play.saved, requests=self.requests())

    def _dispatch(self, client: Client, call: Call) -> Outcome:
        cwd = self.installation.cwd
        if isinstance(call, calls.Start):
            mode = "legacy" if call.legacy else "paginated"
            params = {"historyMode": mode, "cwd": cwd(DEFAULT_CWD), "dynamicTools": [TOOL]}
            return Outcome("ok", thread=self._load(client, "thread/start", params | INSTRUCTIONS))
        assert not isinstance(call, calls.Exit)
        thread: Json = {"threadId": call.thread}
        loading = thread | INSTRUCTIONS | {"excludeTurns": True}
        match call:
            case calls.Converse(_, script):
                client.play.thread = call.thread
                self.home.arm_hook(script.mishap)
                if script.prompt is None:
                    client.request("thread/compact/start", thread)
                else:
                    text = [{"type": "text", "text": script.user_text}]
                    client.request("turn/start", thread | {"input": text, "cwd": cwd(script.cwd)})
                client.finish_turn()
                ending: Any = client.play.ending
                return Outcome("ok", turn=client.play.turn, ending=ending)
            case calls.Resume():
                self._load(client, "thread/resume", loading)
            case calls.Fork(_, through):
                child = self._load(client, "thread/fork", loading | {"lastTurnId": through})
                return Outcome("ok", thread=child)
            case calls.Revert(_, before):
                self._load(client, "thread/revert", thread | {"beforeTurnId": before})
            case calls.RollBack(_, turns):
                client.request("thread/rollback", thread | {"numTurns": turns})
        return Outcome("ok")

    def _load(self, client: Client, method: str, params: Json) -> str:
        thread = client.request(method, params)["thread"]
        self.home.current[thread["id"]] = Path(thread.get("path") or "").name
        return str(thread["id"])

    def stop(self, death: Death | None, unsynced: str = "lost") -> bool:
        try:
            return super().stop(death, unsynced)
        finally:
            if hasattr(self, "client"):
                self.client.hang_up()

    def listing(self, thread: str, size: int = 100, descending: bool = False) -> list[ListedTurn]:
        if not self.logs(thread):  # A thread has no file, and no listing, before its first turn.
            return []
        order = "desc" if descending else "asc"
        params: Json = {
            "threadId": thread,
            "itemsView": "full",
            "sortDirection": order,
            "limit": size,
        }
        turns: list[Json] = []
        try:
            for _ in range(PAGES_MAX):
                page = self.connected().request("thread/turns/list", params)
                turns += page["data"]
                params["cursor"] = page["nextCursor"]
                if params["cursor"] is None:
                    break
        except Declined as declined:
            return [ListedTurn("", f"the listing failed: {declined}", ())]
        except Gone as gone:
            return [ListedTurn("", f"died: {gone}", ())]
        return [_listed(turn) for turn in (turns[::-1] if descending else turns)]

    def logs(self, thread: str) -> list[LogFile]:
        return self.home.logs(thread)

    def write_log(self, name: str, data: bytes) -> None:
        self.home.files()[name].write_bytes(data)

    def rows(self, name: str) -> Rows:
        rows = self.home.rows(name)
        if self.installation.release < (0, 153):
            rollouts.date_by_start(rows, self.home.files()[name].read_bytes())
        return rows


def _listed(turn: Json) -> ListedTurn:
    items = ((item["type"], rollouts.shown(item)[1]) for item in turn["items"])
    return ListedTurn(turn["id"], turn["status"], rollouts.listed_tokens(items))
