"""Mistakes in compacting and in installing the checkpoint."""

from rollcheck.faults.mutants.registry import mutant
from rollcheck.impl import history, world
from rollcheck.impl.ports import ModelError, Prompt
from rollcheck.impl.session import SUMMARY_PREFIX, Aborted, Session, advanced
from rollcheck.model.codex.records import is_summary, message, texts
from rollcheck.model.records import Json


@mutant("checkpoint-not-written", breaks="resume-equals-live")
class CheckpointNotWritten(Session):
    """Only memory is replaced, so a restart brings the old history back."""

    def record_checkpoint(self, summary: str, items: list[Json]) -> None:
        pass


@mutant("checkpoint-before-ids", breaks="checkpoint-equals-live")
class CheckpointBeforeIds(Session):
    """The checkpoint is built before its items get their ids."""

    def record_checkpoint(self, summary: str, items: list[Json]) -> None:
        bare = [{name: value for name, value in item.items() if name != "id"} for item in items]
        super().record_checkpoint(summary, bare)


@mutant("patch-after-checkpoint", breaks="baselines-follow-checkpoint")
class PatchAfterCheckpoint(Session):
    """The new window starts with a world-state patch against a baseline that is gone."""

    def record_baselines(self, reference: Json | None, baseline: Json | None) -> None:
        if baseline is not None:
            self.writer.enqueue("world_state", {"full": False, "state": {}})
        super().record_baselines(reference, None)


@mutant("reference-context-kept", breaks="context-is-current")
class ReferenceContextKept(Session):
    """A compaction that injects no context keeps the reference, so only differences are sent."""

    def replace_history(
        self, items: list[Json], reference: Json | None, baseline: Json | None
    ) -> None:
        super().replace_history(items, reference or self.reference, baseline or self.baseline)


@mutant("baselines-before-checkpoint", breaks="resume-restores-session")
class BaselinesBeforeCheckpoint(Session):
    """The baselines are written first, so the checkpoint clears them again on resume."""

    def record_checkpoint(self, summary: str, items: list[Json]) -> None:
        super().record_baselines(self.reference, self.baseline)
        super().record_checkpoint(summary, items)

    def record_baselines(self, reference: Json | None, baseline: Json | None) -> None:
        pass


@mutant("summary-recorded-as-answer", breaks="crash-atomic")
class SummaryRecordedAsAnswer(Session):
    """The summariser's reply is logged like any answer, and a crash leaves it in history."""

    async def summary(self) -> str:
        text = await super().summary()
        self.record(message("assistant", text.partition("\n")[2]))
        return text


@mutant("window-advanced-early", breaks="window-follows-checkpoints", hard=True)
class WindowAdvancedEarly(Session):
    """The window advances, and the context is awaited, before history is replaced."""

    async def install(
        self, summary: str, items: list[Json], reference: Json | None, baseline: Json | None
    ) -> None:
        super().advance_window()
        await self.agent.emit({"type": "building_context"})
        await super().install(summary, items, reference, baseline)

    def advance_window(self) -> None:
        pass


@mutant("install-cancellable", breaks="log-holds-history", hard=True)
class InstallCancellable(Session):
    """There is an await between replacing history and queueing its checkpoint."""

    async def install(
        self, summary: str, items: list[Json], reference: Json | None, baseline: Json | None
    ) -> None:
        self.history = items
        await self.agent.emit({"type": "history_replaced"})
        await super().install(summary, items, reference, baseline)


@mutant("install-undone-on-failure", breaks="log-holds-history")
class InstallUndoneOnFailure(Session):
    """A failed append puts the old history back, while the checkpoint stays queued."""

    async def install(
        self, summary: str, items: list[Json], reference: Json | None, baseline: Json | None
    ) -> None:
        old = self.history
        await super().install(summary, items, reference, baseline)
        if self.writer.queue:
            self.history = old


@mutant("clear-then-write", breaks="acknowledged-survives")
class ClearThenWrite(Session):
    """History is cleared by one record and refilled by the next."""

    def record_checkpoint(self, summary: str, items: list[Json]) -> None:
        self.writer.enqueue("compacted", {"message": "", "replacement_history": []})
        super().record_checkpoint(summary, items)


@mutant("window-chain-broken", breaks="window-chain")
class WindowChainBroken(Session):
    """The previous window id is taken from the first window."""

    def advance_window(self) -> None:
        super().advance_window()
        self.window = self.window._replace(previous=self.window.first)


@mutant("flags-not-cleared", breaks="compacts-when-due")
class FlagsNotCleared(Session):
    """The request for a new window outlives the window, so every step compacts again."""

    def advance_window(self) -> None:
        self.window = advanced(self.window, self.mint())


@mutant("summary-under-new-window", breaks="window-follows-checkpoints")
class SummaryUnderNewWindow(Session):
    """The summary request already carries the next window's number."""

    async def summary(self) -> str:
        old, self.window = self.window, advanced(self.window, "")
        try:
            return await super().summary()
        finally:
            self.window = old


@mutant("tokens-not-recomputed", breaks="tokens-recomputed")
class TokensNotRecomputed(Session):
    """Usage from before the compaction stands for the new history."""

    async def recompute_tokens(self) -> None:
        await self.agent.emit({"type": "token_count"})


@mutant("completed-under-new-id", breaks="compaction-events-ordered")
class CompletedUnderNewId(Session):
    """The completion event names another item than the start event."""

    async def announce(self, item: Json) -> None:
        await super().announce(item | {"id": self.mint()})


@mutant("session-start-forgotten", breaks="session-start-queued")
class SessionStartForgotten(Session):
    """The `compact` source never reaches the session-start hook."""

    async def recompute_tokens(self) -> None:
        self.session_start_sources.clear()
        await super().recompute_tokens()


@mutant("hook-stop-ignored", breaks="hook-stops")
class HookStopIgnored(Session):
    """A compaction goes on after its PreCompact hook said stop."""

    async def hook(self, name: str) -> None:
        if not await self.agent.run_hook(name) and name == "post_compact":
            raise Aborted


@mutant("failed-summary-installed", breaks="history-as-told")
class FailedSummaryInstalled(Session):
    """A failed summary request compacts anyway, with an empty summary."""

    async def summary(self) -> str:
        try:
            return await super().summary()
        except ModelError:
            return SUMMARY_PREFIX


@mutant("summariser-sees-a-part", breaks="summary-covers-removed")
class SummariserSeesAPart(Session):
    """The summariser is given only the newest items, but all are replaced."""

    async def summary(self) -> str:
        whole, self.history = self.history, self.history[-4:]
        try:
            return await super().summary()
        finally:
            self.history = whole


@mutant("summaries-accumulate", breaks="compaction-retains")
class SummariesAccumulate(Session):
    """Each checkpoint copies the earlier summaries, so the log grows without bound."""

    def replacement(self, summary: str) -> list[Json]:
        return [*filter(is_summary, self.history), *super().replacement(summary)]


@mutant("budget-ignored", breaks="replacement-shape")
class BudgetIgnored(Session):
    """Every user message is copied into every checkpoint, however large."""

    def replacement(self, summary: str) -> list[Json]:
        stamped = super().replacement(summary)[-1]
        return [*history.replacement(self.history, summary, budget=10**9)[:-1], stamped]


@mutant("call-left-unanswered", breaks="tool-pairs")
class CallLeftUnanswered(Session):
    """A tool call whose output a crash or an interrupt took is sent with none."""

    def prompt(self) -> Prompt:
        return super().prompt()._replace(history=self.history)


@mutant("context-not-in-checkpoint", breaks="context-is-current")
class ContextNotInCheckpoint(Session):
    """A mid-turn checkpoint sets the baselines but leaves the context message out."""

    async def install(
        self, summary: str, items: list[Json], reference: Json | None, baseline: Json | None
    ) -> None:
        told = texts(world.context_message(self.cwd))
        await super().install(summary, [i for i in items if texts(i) != told], reference, baseline)
