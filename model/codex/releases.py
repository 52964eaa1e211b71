"""What differs between the releases of Codex that read or write a log."""

import re

from rollcheck.model.claims import Policy
from rollcheck.model.codex.records import Record
from rollcheck.model.records import Json

Release = tuple[int, ...]

NEWEST: Release = (0, 177, 4)
# The first release that does each thing.
DATED: Release = (0, 147, 0)  # Dates an item by its own start.
COUNTED: Release = (0, 153, 0)  # Writes `token_usage_record`.
SAFE_ROLLBACK: Release = (0, 153, 0)  # Keeps older turns when a rollback undoes a checkpoint.
ATTRIBUTED: Release = (0, 156, 0)  # Writes `root_turn_id` in `task_started`.
IMAGES_BUDGETED: Release = (0, 151, 0)  # Charges images to a remote compaction's budget.
TEXT_ESTIMATED: Release = (0, 156, 0)  # Estimates a message's tokens by its text, not its JSON.
CONTEXT_INSIDE: Release = (0, 162, 0)  # Puts the context in every checkpoint, not only mid-turn.
THIRDS: Release = (0, 163, 0)  # Estimates a compaction item by a third of its length.
UNWARNED: Release = (0, 164, 0)  # Gives no warning about long threads after a local compaction.
# From the first until the second, a turn is refused unless its provider is the configured one.
ONE_PROVIDER: tuple[Release, Release] = (0, 166, 0), (0, 169, 0)
# The first release of each ordinal policy.
POLICIES: dict[Policy, Release] = {
    "strict": (0, 0, 0),
    "deferred": (0, 147, 0),
    "tolerant": (0, 154, 0),
}
# The fields that stored items and errors have gained. Release 0.N.0 was the first to store each.
FIELDS_ADDED = {
    "agentMessage": {"delivery": 149, "questions": 153, "moderation": 169},
    "commandExecution": {"pluginId": 146, "scriptPath": 146},
    "mcpToolCall": {"readOnlyHint": 147, "mcpAppUi": 156, "environmentId": 171},
    "subAgentActivity": {"model": 162, "reasoningEffort": 162},
    "imageGeneration": {"transparentBackground": 147, "failure": 148, "generationId": 166},
    "error": {"misalignment": 151},
}


def parse(version: object) -> Release | None:
    """None unless it names a release. A build from source calls itself 0.0.0."""
    found = re.match(r"(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?", str(version))
    release = tuple(int(part or 0) for part in found.groups()) if found else ()
    return release if any(release) else None


def spelled(release: Release) -> str:
    return ".".join(map(str, release))


def policy_of(release: Release) -> Policy:
    return [policy for policy, first in POLICIES.items() if first <= release][-1]


def first_after(policy: Policy) -> Release:
    """The release that gave up a policy."""
    return min(first for first in POLICIES.values() if first > POLICIES[policy])


def writer_of(header: Json) -> Release:
    """The release that began a log. One that does not say is taken for the newest."""
    return parse(header.get("cli_version")) or NEWEST


def oldest_writer(record: Record) -> Release:
    """No release before this one writes such a record. Empty if any does."""
    if record.kind == "task_started" and "root_turn_id" in record.payload:
        return ATTRIBUTED
    return COUNTED if record.kind == "token_usage_record" else ()


def stores_field(release: Release, kind: str, field: str) -> bool:
    return (0, FIELDS_ADDED.get(kind, {}).get(field, 0)) <= release


def events_absent(release: Release, remote: bool) -> set[str]:
    """Those of the published design's events of a compaction that a release's clients never get."""
    unwarned = {"warning"} if remote or release >= UNWARNED else set()
    return unwarned | {"context_compacted"} if release else set()


def has_rate_limit(record: Record) -> bool:
    """It holds a float, which a release that is not tolerant cannot always decode again."""
    limits = record.payload.get("rate_limits") if record.kind == "token_count" else None
    return type(limits) is dict and bool(limits.get("primary") or limits.get("secondary"))


def unknown_to_strict(record: Record) -> bool:
    """A strict release cannot decode it, and so gives it no ordinal."""
    return record.kind == "token_usage_record" or has_rate_limit(record)
