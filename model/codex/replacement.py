"""What a checkpoint keeps of the prompts, and how many tokens its history is taken for."""

import json
from math import ceil

from rollcheck.model.claims import IMAGE_TOKENS, REMOTE_BUDGET
from rollcheck.model.codex import releases
from rollcheck.model.codex.records import is_prompt, message, texts
from rollcheck.model.codex.releases import Release
from rollcheck.model.codex.rollout import kept_prompts, shortened
from rollcheck.model.records import Json

IMAGE = "(image)"
IMAGE_BYTES = 7373  # What an image counts for, whatever its size.


def spelled(item: Json) -> str:
    """A message's text, with a mark for each image."""
    return "".join(part.get("text", IMAGE) for part in item.get("content") or ())


def kept_locally(history: list[Json], release: Release) -> list[str]:
    """Images are dropped. Codex may store a prompt that it has cut as parts of one text."""
    if release:
        history = [message("user", "".join(texts(item))) for item in filter(is_prompt, history)]
    return kept_prompts(history)


def kept_remotely(history: list[Json], release: Release) -> list[str]:
    """The budget goes to the newest parts first. A text can be cut to fit, but not an image."""
    image = IMAGE_TOKENS if release >= releases.IMAGES_BUDGETED else 0
    prompts, room = list(filter(is_prompt, history)), REMOTE_BUDGET
    kept: list[str] = []
    while prompts and room > 0:
        parts, before = [], room
        for part in reversed(prompts.pop()["content"]):
            text = part.get("text")
            if text is None and image <= room:
                parts.append(IMAGE)
            elif text is not None and room > 0:
                parts.append(shortened(text, room))
            room = max(room - (image if text is None else _tokens(len(text.encode()))), 0)
        room = min(room, before - 1)  # Even an empty prompt costs a token.
        kept += ["".join(reversed(parts))] if parts else []
    return kept[::-1]


def estimate(instructions: str, history: list[Json], release: Release) -> int:
    sizes = (len(instructions.encode()), *(_size(item, release) for item in history))
    return sum(map(_tokens, sizes))


def _tokens(size: int) -> int:
    return ceil(size / 4)


def _size(item: Json, release: Release) -> int:
    """The bytes that a message or a compaction item counts for."""
    if item["type"] == "compaction":
        size = len(item["encrypted_content"].encode())
        return ceil(size / 3) if release >= releases.THIRDS else max(size * 3 // 4 - 650, 0)
    images = [part["image_url"] for part in item.get("content") or () if "image_url" in part]
    if release >= releases.TEXT_ESTIMATED:
        return len("".join(texts(item)).encode()) + IMAGE_BYTES * len(images)
    size = len(json.dumps(item, ensure_ascii=False, separators=(",", ":")).encode())
    return size + sum(IMAGE_BYTES - len(url.partition(",")[2]) for url in images)
