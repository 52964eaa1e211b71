"""A throwaway Codex home: its configuration, logs and databases."""

import sqlite3
from contextlib import closing
from pathlib import Path

import orjson

from rollcheck.impl.logs import rollout_id
from rollcheck.model.codex.observations import LogFile, Rows
from rollcheck.model.script import TOKENS_HIGH, Mishap
from rollcheck.targets import rollouts
from rollcheck.targets.codex.installation import Installation

PROJECTION = "thread_history_1.sqlite"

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

[model_providers.mock]
name = "mock"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""  # noqa: E501
HOOKS = {"PreCompact": "pre_compact", "PostCompact": "post_compact"}
HOOK = """
[[hooks.{0}]]
[[hooks.{0}.hooks]]
type = "command"
command = '''read _; read s <"$CODEX_HOME/stop"; [ $s != {1} ] || echo '{{"continue":false}}' '''
"""
ARGUMENTS = [
    *("-c", 'model_providers.mock.base_url="http://127.0.0.1:{port}/v1"'),
    *("-c", 'chatgpt_base_url="http://127.0.0.1:{port}/unused"'),
    "app-server",
]


def is_stored(path: str) -> bool:
    """The rest of a home is diagnostics, locks and stores that no conversation depends on."""
    return path == "." or path.startswith(("sessions", "state_", "thread_history_"))


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.current: dict[str, str] = {}  # The log that Codex last named, by thread.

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
        config.write_text(
            "".join([CONFIG, *(HOOK.format(*each) for each in HOOKS.items()), *trust])
        )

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

    def relocate(self, origin: Path) -> None:
        """Codex stores absolute log paths, and would append to the original's logs."""
        for path in self.path.glob("state_*.sqlite"):
            with closing(sqlite3.connect(path, isolation_level=None)) as db:
                db.execute("PRAGMA synchronous = OFF")
                if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'threads'").fetchone():
                    move = "UPDATE threads SET rollout_path = replace(rollout_path, ?, ?)"
                    db.execute(move, (str(origin), str(self.path)))

    def files(self) -> dict[str, Path]:
        return {path.name: path for path in self.path.glob("sessions/*/*/*/rollout-*.jsonl")}

    def logs(self, thread: str) -> list[LogFile]:
        files = self.files()
        newest = max((name for name in files if thread in name), key=rollout_id, default=None)
        name = self.current[thread] if self.current.get(thread) in files else newest
        return rollouts.lineage(name, files, lambda name: files[name].read_bytes())

    def rows(self, name: str) -> Rows:
        return rollouts.rows_in(self.path / PROJECTION, name, migrates=True)
