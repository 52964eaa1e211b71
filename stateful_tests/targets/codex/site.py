"""The harness's calls, as requests to Codex."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollcheck.model import calls
from rollcheck.model.calls import (
    Call,
    Death,
    Injection,
    ListedTurn,
    LogFile,
    Outcome,
    Profile,
    Rows,
)
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.model.script import DEFAULT_CWD
from rollcheck.stateful_tests.targets import rollouts
from rollcheck.stateful_tests.targets.base import Site
from rollcheck.stateful_tests.targets.child import Child, Gone, last_line, tail
from rollcheck.stateful_tests.targets.codex.client import Client, Declined, Killed, Play
from rollcheck.stateful_tests.targets.codex.home import ARGUMENTS, Home

HELLO = {
    "clientInfo": {"name": "rollcheck", "version": "0"},
    "capabilities": {"experimentalApi": True},
}
TOOL = {"type": "function", "name": "ping", "description": "p", "inputSchema": {"type": "object"}}
INSTRUCTIONS = {"baseInstructions": "Be brief."}  # Codex does not restore them on resume.
PAGES_MAX = 1000


class CodexSite(Site):
    def __init__(self, binary: Path, profile: Profile, home: Home | None = None) -> None:
        self.binary, self.profile, self.home = binary, profile, home or Home()
        self.client: Client | None = None
        self.agent = ""

    def connect(self) -> Client:
        if self.client is None:
            home = self.home
            child = Child(
                [str(self.binary), *ARGUMENTS], home.environment(), home.root, home.stderr
            )
            self.client = Client(child)
            self.agent = self.client.request("initialize", HELLO).get("userAgent", "")
            child.send({"method": "initialized"})
        return self.client

    def introduce(self) -> tuple[str, str]:
        """Its user agent, and its answer to an unknown method, which lists the known ones."""
        try:
            self.connect().request("rollcheck/methods", {})
        except Declined as declined:
            return self.agent, str(declined)
        except Gone as gone:
            cause = f"{gone} ({last_line(self.home.stderr)})"
            raise HarnessError(f"{self.binary} does not run as codex app-server: {cause}") from None
        raise HarnessError(f"{self.binary} is not Codex: it accepts an unknown method")

    def call(self, call: Call, injections: Sequence[Injection] = ()) -> Outcome:
        play = Play(call.script if isinstance(call, calls.Converse) else None, injections)
        try:
            client = self.connect()
            client.play = play
            outcome = self._dispatch(client, call)
        except Declined as declined:
            outcome = Outcome("refused" if declined.refused else "error", message=str(declined))
        except Gone as gone:
            self.stop("kill")
            outcome = Outcome("died", message="" if isinstance(gone, Killed) else str(gone))
        return outcome._replace(
            saved=play.saved,
            requests=tuple(play.requests),
            struck=play.struck and not (outcome.status == "died" and outcome.message),
            points=tuple(play.points),
        )

    def _dispatch(self, client: Client, call: Call) -> Outcome:
        if isinstance(call, calls.Start):
            mode = "legacy" if call.legacy else "paginated"
            params = {"historyMode": mode, "cwd": DEFAULT_CWD, "dynamicTools": [TOOL]}
            return Outcome("ok", thread=self._load(client, "thread/start", params | INSTRUCTIONS))
        thread: Json = {"threadId": call.thread}
        loading = thread | INSTRUCTIONS | {"excludeTurns": True}
        match call:
            case calls.Converse(_, script):
                client.play.thread = call.thread
                if script.prompt is None:
                    client.request("thread/compact/start", thread)
                else:
                    text = [{"type": "text", "text": script.user_text}]
                    client.request("turn/start", thread | {"input": text, "cwd": script.cwd})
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
        client, self.client = self.client, None
        if client is None:
            return False
        try:
            client.hang_up()
            return death is None and client.child.exit()
        finally:
            client.child.kill()

    def close(self) -> None:
        try:
            self.stop("kill")
        finally:
            self.home.close()

    def stderr(self) -> str:
        return tail(self.home.stderr).replace(str(self.home.path), "$CODEX_HOME")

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
                page = self.connect().request("thread/turns/list", params)
                turns += page["data"]
                params["cursor"] = page["nextCursor"]
                if params["cursor"] is None:
                    break
        except (Declined, Gone) as error:
            return [ListedTurn("", f"the listing failed: {error}", ())]
        return [_listed(turn) for turn in (turns[::-1] if descending else turns)]

    def logs(self, thread: str) -> list[LogFile]:
        return self.home.logs(thread)

    def write_log(self, name: str, data: bytes) -> None:
        self.home.files()[name].write_bytes(data)

    def rows(self, name: str) -> Rows:
        return self.home.rows(name)

    def save_projection(self) -> bytes:
        return self.home.save_projection()

    def restore_projection(self, saved: bytes | None) -> None:
        self.home.restore_projection(saved)

    def clone(self) -> Site:
        return CodexSite(self.binary, self.profile, self.home.copy())

    def rival(self) -> Site:
        return CodexSite(self.binary, self.profile, self.home)


def _listed(turn: Json) -> ListedTurn:
    items = ((item["type"], rollouts.shown(item)[1]) for item in turn["items"])
    return ListedTurn(turn["id"], turn["status"], rollouts.listed_tokens(items))
