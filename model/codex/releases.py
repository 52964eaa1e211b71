"""What differs between the releases of Codex that read a log."""

import re

from rollcheck.model.claims import Policy

Release = tuple[int, ...]

NEWEST: Release = (0, 177, 4)
# The first release that does each thing.
DATED: Release = (0, 147, 0)  # Dates an item by its own start.
COUNTED: Release = (0, 153, 0)  # Writes `token_usage_record`.
SAFE_ROLLBACK: Release = (0, 153, 0)  # Keeps older turns when a rollback undoes a checkpoint.
ATTRIBUTED: Release = (0, 156, 0)  # Writes `root_turn_id` in `task_started`.
# The first release of each ordinal policy.
POLICIES: dict[Policy, Release] = {
    "strict": (0, 0, 0),
    "deferred": (0, 147, 0),
    "tolerant": (0, 154, 0),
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
