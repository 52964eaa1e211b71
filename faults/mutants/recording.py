"""Mistakes in what a turn records."""

from rollcheck.faults.mutants.registry import mutant
from rollcheck.impl.session import Flags, Session
from rollcheck.impl.store import Store
from rollcheck.model.codex.records import Record, Restored, texts
from rollcheck.model.records import Json


@mutant("context-lacks-policy", breaks="records-well-formed")
class ContextLacksPolicy(Session):
    """The turn context holds only what this store reads back, so Codex rejects it."""

    def turn_context(self) -> Json:
        return {"turn_id": self.turn_id, "cwd": self.cwd, "model": "m"}


@mutant("header-lacks-version", breaks="header-well-formed")
class HeaderLacksVersion(Store):
    """The header names no release."""

    async def create(
        self, thread: str, rollout: str, cwd: str, fields: Json, copied: list[Record] | None = None
    ) -> None:
        await super().create(thread, rollout, cwd, fields | {"cli_version": None}, copied)


@mutant("tool-item-not-logged", breaks="turn-is-recorded")
class ToolItemNotLogged(Session):
    """A tool call reaches the model's history, but no client can list it."""

    def complete(self, item: Json) -> None:
        if item["type"] != "DynamicToolCall":
            super().complete(item)


@mutant("total-usage-reset", breaks="usage-adds-up")
class TotalUsageReset(Session):
    """Each reply's usage replaces the total instead of adding to it."""

    def record_usage(self, last: int, spent: int, rate_limits: Json | None = None) -> None:
        self.tokens = None if spent else self.tokens
        super().record_usage(last, spent, rate_limits)


@mutant("overflow-forgotten-on-resume", breaks="compaction-due-after-resume")
class OverflowForgottenOnResume(Session):
    """A thread that was over its limit resumes as if it were not."""

    def restore(self, start: Restored) -> None:
        super().restore(start)
        self.flags = Flags()


@mutant("context-every-turn", breaks="context-sent-once")
class ContextEveryTurn(Session):
    """Every turn injects the whole context again."""

    def record_context(self) -> None:
        self.reference = None
        super().record_context()


@mutant("summary-cut", breaks="content-intact")
class SummaryCut(Session):
    """Only the first word of a summary is kept."""

    async def summary(self) -> str:
        prefix, _, text = (await super().summary()).rpartition("\n")
        return f"{prefix}\n{text.split()[0]}"


@mutant("tool-output-cut", breaks="content-intact")
class ToolOutputCut(Session):
    """Only the first word of a tool's output is kept."""

    def record_output(self, call: Json, output: str) -> None:
        super().record_output(call, output.split()[0])


@mutant("long-prompt-cut", breaks="content-intact")
class LongPromptCut(Session):
    """A long prompt is shortened as it arrives, with no compaction to call for that."""

    def record_prompt(self, text: str) -> None:
        super().record_prompt(text[:50_000])


@mutant("prompt-trimmed", breaks="content-intact")
class PromptTrimmed(Session):
    """A prompt loses the white space at its ends."""

    def record_prompt(self, text: str) -> None:
        super().record_prompt(text.strip())


@mutant("repeat-dropped", breaks="history-as-told")
class RepeatDropped(Session):
    """A prompt that the history holds already is taken for a retry, and left out."""

    def record_prompt(self, text: str) -> None:
        if not any(texts(item) == [text] for item in self.history):
            super().record_prompt(text)


@mutant("signature-dropped", breaks="content-intact")
class SignatureDropped(Session):
    """Reasoning is stored without the signature that the model needs back."""

    def record(self, item: Json) -> None:
        super().record({name: item[name] for name in item if name != "encrypted_content"})


@mutant("image-dropped", breaks="content-intact")
class ImageDropped(Session):
    """Only the text of a prompt is stored."""

    def attach(self, image: str | None) -> None:
        pass
