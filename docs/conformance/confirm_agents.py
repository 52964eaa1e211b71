"""The Agents SDK's findings without rollcheck, on Linux: PYTHON confirm_agents.py

Each line is what remains of the session `u1 a1` after a manual compaction that strace disturbs
at one system call after another.
"""

import asyncio
import os
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from agents import OpenAIResponsesCompactionSession, SQLiteSession

FAULTS = {
    "killed": "fsync,fdatasync:signal=KILL:when={}",
    "one write fails": "pwrite64:error=ENOSPC:when={}",
    "writes keep failing": "pwrite64:error=ENOSPC:when={}+",
    "one sync fails, then killed": "fsync,fdatasync:error=EIO:when={}",
}


def said(text):
    return {"role": "user" if text[0] == "u" else "assistant", "content": text}


async def compact(path, fault):
    """With no fault, a second writer adds `u2` while the summary is awaited."""

    async def summarise(**request):
        if fault is None:
            await SQLiteSession("s", path).add_items([said("u2")])
        return SimpleNamespace(output=[said("summary")])

    # strace counts calls by thread, so the SDK gets one.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    client = SimpleNamespace(responses=SimpleNamespace(compact=summarise))
    session = OpenAIResponsesCompactionSession(
        "s", SQLiteSession("s", path), client=client, compaction_mode="input"
    )
    await session.add_items([said("u1"), said("a1")])
    if fault:
        command = ["strace", "-f", "-o/dev/null", f"-einject={fault}", f"-p{os.getpid()}"]
        subprocess.Popen(command, stderr=subprocess.PIPE).stderr.readline()
    try:
        await session.run_compaction({"force": True})
    finally:
        os.kill(os.getpid(), signal.SIGKILL)


def remains(fault):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "s.db"
        if os.fork() == 0:
            os.close(2)
            os.open(os.devnull, os.O_WRONLY)
            try:
                asyncio.run(compact(path, fault))
            finally:
                os._exit(1)
        os.wait()
        items = asyncio.run(SQLiteSession("s", path).get_items())
        return " ".join(item["content"] for item in items) or "NOTHING"


for name, fault in FAULTS.items():
    calls = range(1, 20, 3) if "write" in name else (1, 2)
    print(f"{name}:", " | ".join(remains(fault.format(nth)) for nth in calls))
print("second writer:", remains(None), flush=True)
