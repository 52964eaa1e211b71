"""The harness's calls and reads as requests of the protocol, and the answers to its asks."""

from abc import abstractmethod
from contextlib import suppress
from typing import Any

from rollcheck.model import calls
from rollcheck.model.calls import Call, Event, ListedTurn, Outcome, Request, View
from rollcheck.model.codex.observations import Inner
from rollcheck.model.codex.records import Restored, Window
from rollcheck.model.errors import HarnessError
from rollcheck.model.records import Json
from rollcheck.model.script import Item, tokens_of
from rollcheck.targets import messages as m
from rollcheck.targets.child import Gone
from rollcheck.targets.protocol.connection import Mistake
from rollcheck.targets.store import Declined, Store

DECLARED_BY = {"model": "model", "hook": "hooks", "event": "events"}


class ProtocolStore(Store):
    greeting: m.Greeting

    @abstractmethod
    def send(self, request: Json) -> Any:
        """The reply or the `Failure`. Each ask goes to `answer`."""

    def blame(self, problem: str, cause: str) -> HarnessError:
        """For a mistake of the adapter's, which is no verdict on its store."""
        return HarnessError(f"protocol mistake: {problem}; likely cause: {cause}")

    def greet(self) -> None:
        ordinals = self.claims.ordinals if "ordinal-policies" in self.claims.capabilities else None
        try:
            self.greeting = self.request(
                "hello", protocol=m.VERSION, folder=str(self.storage.path), ordinals=ordinals
            )
        except Declined as declined:  # Opening the store can meet a fault too.
            raise Gone(f"hello failed: {declined}") from None

    def request(self, op: str, **fields: object) -> Any:
        """Fields that have their default value are left out."""
        self.connect()
        given = {name: v for name, v in fields.items() if v is not None and v is not False}
        self.player.sent.append((op, given))
        reply = self.send({"op": op} | given)
        if "error" in reply:
            raise Declined(reply["error"], reply.get("refused", False))
        return reply

    def perform(self, call: Call) -> Outcome:
        match call:
            case calls.Start(legacy):
                reply = self.request("start", legacy=legacy)
            case calls.Delete(thread):
                reply = self.request("delete", thread=thread)
            case calls.Archive(thread):
                reply = self.request("archive", thread=thread)
            case calls.Resume(thread, unarchive):
                if unarchive:
                    with suppress(Declined):
                        self.request("unarchive", thread=thread)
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
                    reply = self.request(
                        "turn", thread=thread, cwd=script.cwd, image=script.image_url, **texts
                    )
                    if self.claims.capabilities.isdisjoint(("fork-at-turn", "revert", "listing")):
                        reply["turn"] = str(script.number)  # Only the model will use it.
                reply.setdefault("ending", "completed")
        saved = reply.get("saved", True)
        return Outcome("ok", saved, reply.get("thread"), reply.get("turn"), reply.get("ending"))

    def answer(self, ask: Any) -> m.Answer:
        kind, capabilities = ask["ask"], self.claims.capabilities
        if kind in DECLARED_BY and DECLARED_BY[kind] not in capabilities:
            raise Mistake(f"a {kind} ask", f"hello does not declare `{DECLARED_BY[kind]}`")
        if kind in ("hook", "event"):
            if "session-state" in capabilities and "item" in ask and "state" not in ask:
                raise Mistake("an item's event has no `state`", "`session-state` is declared")
            inner, message = _inner(ask.get("state")), ask.get("message", "")
            return self.player.client(kind, Event(ask["name"], ask.get("item"), inner, message))
        if self.player.script is None:
            raise Mistake(f"a {kind} ask", "only `turn` and `compact` may ask the model")
        answer = self.player.model(Request("summary" if kind == "summary" else "turn", _view(ask)))
        if answer is None:
            raise Mistake("a model ask after the turn's end", "only a `call` needs another ask")
        return answer

    def read(self, op: str, **fields: object) -> Any:
        with self.reading(op, (Declined, Gone)):
            return self.request(op, **fields)

    def history(self, thread: str) -> View:
        shown = self.read("history", thread=thread)
        for capability, field in (("window", "window"), ("session-state", "state")):
            if capability in self.claims.capabilities and field not in shown:
                raise self.blame(f"the history has no `{field}`", f"`{capability}` is declared")
        return _view(shown)

    def threads(self) -> list[str]:
        return list(self.read("threads")["threads"])

    def page(
        self, thread: str, size: int, descending: bool, cursor: str | None
    ) -> tuple[list[ListedTurn], str | None]:
        paged = "paging" in self.claims.capabilities
        paging = {"limit": size, "descending": descending} if paged else {}
        page = self.read("listing", thread=thread, cursor=cursor, **paging)
        if paged and len(page["turns"]) > size:
            raise self.blame(f"a page of more than {size} turns", "`limit` is ignored")
        return list(map(_listed, page["turns"])), page.get("next")


def _view(shown: Json) -> View:
    return View(tuple(map(_item, shown["items"])), shown.get("window"), _inner(shown.get("state")))


def _item(item: m.Item) -> Item:
    attachment = item.get("image") or item.get("signature", "")
    return Item(item["role"], item["text"], item.get("call_id"), attachment)


def _inner(state: m.SessionState | None) -> Inner | None:
    if state is None:
        return None
    ids = state.get("first_window_id"), state.get("previous_window_id"), state.get("window_id")
    baselines = state.get("reference_context"), state.get("world_state")
    window = Window(state["window_number"], *ids)
    restored = Restored(state["history"], window, *baselines, state.get("token_info"))
    counts = state.get("prefill"), state["history_version"]
    return Inner(restored, *counts, tuple(state["flags"]), state["instructions"])


def _listed(turn: m.ListedTurn) -> ListedTurn:
    said = (each for each in turn["items"] if each["role"] in ("user", "assistant"))
    tokens = tokens_of(Item(each["role"], each["text"]) for each in said)
    return ListedTurn(turn["id"], turn["status"], tokens)
