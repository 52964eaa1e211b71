"""The harness's calls, as requests to an adapter."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve

from rollcheck.impl.logs import rollout_id
from rollcheck.model import calls
from rollcheck.model.calls import Call, ListedTurn, Outcome, Request, Strike, View
from rollcheck.model.claims import Claims, Policy
from rollcheck.model.codex.observations import LogFile, Rows
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.model.script import Item, tokens_of
from rollcheck.targets import rollouts
from rollcheck.targets.base import Exited, ReadFailed
from rollcheck.targets.child import Child, Gone
from rollcheck.targets.gated import GatedSite
from rollcheck.targets.host import Host
from rollcheck.targets.player import Stage, view_of
from rollcheck.targets.protocol import messages
from rollcheck.targets.protocol.connection import Connection, Declined

PAGES_MAX = 1000


class AdapterSite(GatedSite):
    def __init__(
        self,
        host: Host,
        command: Sequence[str],
        claims: Claims,
        greeting: messages.Greeting,
        root: Path | None = None,
    ) -> None:
        super().__init__(host, claims, root)
        self.command, self.greeting = command, greeting
        self.stage = Stage(None, (), self.reach)
        self.meanwhile: Callable[[], None] | None = None  # Runs while a summary is awaited.

    @property
    def declared(self) -> list[messages.Capability]:
        return self.greeting.get("capabilities", [])

    def launch(self) -> Child:
        env = self.host.environment | self.storage.scratch
        return self.host.start(self.command, env, Path.cwd(), self.storage.errors)

    def greet(self, child: Child) -> None:
        self.connection = Connection(child, self.stderr, self.host.masked)
        hello: Json = {"op": "hello", "protocol": messages.VERSION, "folder": str(self.folder)}
        if "ordinal-policies" in self.declared:
            hello["ordinals"] = self.claims.ordinals
        try:
            self.greeting = self.connection.request(hello, self.stage.answer)
        except Declined as declined:  # Opening the store can meet a fault too.
            raise Gone(f"hello failed: {declined}") from None

    def request(self, op: str, **fields: object) -> Any:
        """Fields that have their default value are left out."""
        self.connect()
        given = {
            name: each for name, each in fields.items() if each is not None and each is not False
        }
        return self.connection.request({"op": op} | given, self.stage.answer)

    def reach(self, point: str, effects: Sequence[str] = ()) -> Strike | None:
        if self.meanwhile and point == "model.summarise":
            self.meanwhile()
        return super().reach(point, effects)

    def blame(self, problem: str, cause: str) -> HarnessError:
        self.vouch()
        return self.connection.blame(problem, cause)

    # Calls

    def requests(self) -> tuple[Request, ...]:
        return tuple(self.stage.requests)

    def perform(self, call: Call) -> Outcome:
        script = call.script if isinstance(call, calls.Converse) else None
        self.stage = stage = Stage(script, self.declared, self.reach)
        try:
            outcome = self._dispatch(call)
        except Declined as declined:
            outcome = Outcome("refused" if declined.refused else "error", message=str(declined))
        self.stage = Stage(None, self.declared, self.reach)
        return outcome._replace(requests=tuple(stage.requests), events=tuple(stage.events))

    def _dispatch(self, call: Call) -> Outcome:
        match call:
            case calls.Start(legacy):
                reply = self.request("start", legacy=legacy)
            case calls.Resume(thread):
                reply = self.request("resume", thread=thread)
                self.request("history", thread=thread)  # A lazy store finds its damage only now.
            case calls.Fork(thread, through, subagent):
                reply = self.request("fork", thread=thread, through=through, subagent=subagent)
            case calls.Revert(thread, before):
                reply = self.request("revert", thread=thread, before=before)
            case calls.RollBack(thread, turns):
                reply = self.request("rollback", thread=thread, turns=turns)
            case calls.Converse(thread, script):
                if script.prompt is None:
                    reply = self.request("compact", thread=thread)
                else:
                    texts = {"user": script.user_text, "answer": script.moves[-1].text}
                    reply = self.request("turn", thread=thread, cwd=script.cwd, **texts)
                    if not {"fork-at-turn", "revert", "listing"} & {*self.declared}:
                        reply["turn"] = str(script.number)  # Only the model will use it.
                reply.setdefault("ending", "completed")
        saved = reply.get("saved", True)
        return Outcome("ok", saved, reply.get("thread"), reply.get("turn"), reply.get("ending"))

    # Views that the adapter shows

    def read(self, op: str, **fields: object) -> Any:
        withdrawn = self.withdrawn()
        try:
            return self.request(op, **fields)
        except (Declined, Gone) as error:
            if self.may_exit and type(error) is Gone:
                raise Exited from None
            self.require_undisturbed(withdrawn)
            status = "died" if isinstance(error, Gone) else "error"
            raise ReadFailed(self.masked(f"{status}: in `{op}`: {error}")) from None

    def history(self, thread: str) -> View:
        shown = self.read("history", thread=thread)
        for capability, field in (("window", "window"), ("session-state", "state")):
            if capability in self.declared and field not in shown:
                raise self.blame(f"the history has no `{field}`", f"`{capability}` is declared")
        return view_of(shown, shown.get("state"))

    def threads(self) -> list[str]:
        return list(self.read("threads")["threads"])

    def listing(self, thread: str, size: int = 100, descending: bool = False) -> list[ListedTurn]:
        paging = {"limit": size, "descending": descending} if "paging" in self.declared else {}
        turns: list[messages.ListedTurn] = []
        cursor = None
        for _ in range(PAGES_MAX):
            page = self.read("listing", thread=thread, cursor=cursor, **paging)
            if paging and len(page["turns"]) > size:
                raise self.blame(f"a page of more than {size} turns", "`limit` is ignored")
            turns += page["turns"]
            if (cursor := page.get("next")) is None:
                break
        return [_listed(turn) for turn in (turns[::-1] if descending else turns)]

    # Views that the folder shows

    def matching(self, pattern: str) -> list[Path]:
        """Only real files inside the folder, because faults rewrite them."""
        found = sorted(self.folder.glob(pattern))
        return [path for path in found if path.is_file() and path.resolve() == path]

    def line_logs(self) -> list[Path]:
        self.storage.edited = True
        return self.matching(self.greeting["logs"])

    def rollouts(self) -> dict[str, Path]:
        return {path.name: path for path in self.matching("**/rollout-*.jsonl")}

    def logs(self, thread: str) -> list[LogFile]:
        files = self.rollouts()
        newest = max((name for name in files if thread in name), key=rollout_id, default=None)
        return rollouts.lineage(newest, files, lambda name: files[name].read_bytes())

    def write_log(self, name: str, data: bytes) -> None:
        self.storage.edited = True
        self.rollouts()[name].write_bytes(data)

    def rows(self, name: str) -> Rows:
        return rollouts.rows_in(self.folder / self.greeting["projection"], name)

    def projection_files(self) -> list[Path]:
        return self.matching(self.greeting["projection"].rstrip("*") + "*")

    def set_policy(self, policy: Policy) -> None:
        self.claims = evolve(self.claims, ordinals=policy)


def _listed(turn: messages.ListedTurn) -> ListedTurn:
    said = (each for each in turn["items"] if each["role"] in ("user", "assistant"))
    tokens = tokens_of(Item(each["role"], each["text"]) for each in said)
    return ListedTurn(turn["id"], turn["status"], tokens)
