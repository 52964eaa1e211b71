"""A throwaway Codex home: its configuration, logs and databases."""

import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

import orjson
from attrs import field, frozen

from rollcheck.faults.damage import records_of
from rollcheck.model.codex.records import Rows
from rollcheck.model.codex.releases import DATED, NEWEST, Release
from rollcheck.model.script import TOKENS_HIGH, Mishap
from rollcheck.targets.codex.installation import Installation
from rollcheck.targets.files import Files

# With these settings Codex talks to nothing but the model's port.
CONFIG = f"""\
model = "mock-model"
model_provider = "mock"
approval_policy = "never"
sandbox_mode = "read-only"
model_context_window = {2 * TOKENS_HIGH}
model_auto_compact_token_limit = {TOKENS_HIGH - 1}
compact_prompt = "Summarise."
check_for_update_on_startup = false
web_search = "disabled"
project_doc_max_bytes = 0
include_permissions_instructions = false
cli_auth_credentials_store = "file"
analytics.enabled = false
skills.include_instructions = false
skills.bundled.enabled = false
features = {{ plugins = false, apps = false, shell_snapshot = false, shell_tool = false, goals = false }}
"""  # noqa: E501
REMOTE = "remote"
PROVIDERS = {"mock": "mock", REMOTE: "OpenAI"}  # Its name decides whether a provider compacts.
PROVIDER = """
[model_providers.{0}]
name = "{1}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
HOOKS = {"PreCompact": "pre_compact", "PostCompact": "post_compact"}
HOOK = """
[[hooks.{0}]]
[[hooks.{0}.hooks]]
type = "command"
command = '''read _; read s <"$CODEX_HOME/stop"; [ $s != {1} ] || echo '{{"continue":false}}' '''
"""
START_HOOK = """
[[hooks.SessionStart]]
matcher = "compact"
[[hooks.SessionStart.hooks]]
type = "command"
command = "read _"
"""
ARGUMENTS = [
    *("-c", 'model_providers.mock.base_url="http://127.0.0.1:{port}/v1"'),
    *("-c", 'model_providers.remote.base_url="http://127.0.0.1:{port}/v1"'),
    *("-c", 'chatgpt_base_url="http://127.0.0.1:{port}/unused"'),
    "app-server",
]


@frozen
class Home(Files):
    projection: str = "thread_history_1.sqlite"
    rollouts: str = "*sessions/**/rollout-*.jsonl"  # The archived ones too.
    current: dict[str, str] = field(init=False, factory=dict)  # The log last named, by thread.
    release: Release = NEWEST

    @property
    def path(self) -> Path:
        return self.storage.path

    def configure(self, installation: Installation) -> None:
        for name, data in installation.databases.items():
            if not (self.path / name).exists():
                (self.path / name).write_bytes(data)
        # Codex watches the parent of a missing folder, and would wake at each write to it.
        for skills in (self.path / "skills", self.path.parent / "home/.agents/skills"):
            skills.mkdir(parents=True, exist_ok=True)
        config = self.path / "config.toml"
        trust = [
            f'[hooks.state.{orjson.dumps(f"{config}:{key}").decode()}]\ntrusted_hash = "{digest}"\n'
            for key, digest in installation.hooks.items()
        ]
        providers = [PROVIDER.format(*each) for each in PROVIDERS.items()]
        hooks = [HOOK.format(*each) for each in HOOKS.items()]
        config.write_text("".join([CONFIG, *providers, *hooks, START_HOOK, *trust]))

    def arm_hook(self, mishap: Mishap | None) -> None:
        (self.path / "stop").write_text(f"{mishap}\n")

    def environment(self) -> dict[str, str]:
        """Nothing of the user's: no credentials, proxies or real home."""
        root = self.path.parent
        folders = {
            "HOME": root / "home",
            "PATH": root / "home",
            "TMPDIR": root,
            "CODEX_HOME": self.path,
        }
        quiet = {"TZ": "UTC", "RUST_LOG": "warn", "NO_COLOR": "1"}
        return {name: str(folder) for name, folder in folders.items()} | quiet

    def databases(self) -> dict[str, bytes]:
        found = {}
        for path in self.path.glob("*.sqlite"):
            with closing(sqlite3.connect(path)) as db:
                found[path.name] = db.serialize()
        return found

    def own(self, thread: str, names: Collection[str]) -> str | None:
        named = (name for name in names if Path(name).name == self.current.get(thread))
        return next(named, None) or super().own(thread, names)

    def unfinished(self, error: sqlite3.OperationalError) -> bool:
        """Codex migrates a new database to today's columns."""
        return "no such column" in str(error)

    def rows(self, name: str) -> Rows:
        rows = super().rows(name)
        if self.release < DATED:
            _date_by_start(rows, self.storage.read(name))
        return rows


def _date_by_start(rows: Rows, log: bytes) -> None:
    """Early releases date an item by its line. Restate such a date as the item's own start."""
    for record in records_of(log):
        if record.kind == "item_completed" and record.time and record.payload.get("started_at_ms"):
            written = record.ordinal, round(record.time.timestamp() * 1000)
            items = rows.items.get(record.payload["turn_id"], {})
            row = items.get(record.payload["item"]["id"])
            if row and (row.ordinal, row.created_at_ms) == written:
                items[row.item_id] = row._replace(created_at_ms=record.payload["started_at_ms"])
