"""How the time of `replay` grows from 100 steps to 1,000, by command line and by Python API.

    python benchmarks/long_replay.py

Of each ten steps, eight are turns with a tool call, one compacts and one restarts. A compaction
keeps every prompt, so requests and checkpoints grow. A figure is the least CPU time of three runs.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

API = """import sys, time
from rollcheck import api
started = time.process_time()
assert api.replay(sys.argv[1]).verdict == "held"
print(time.process_time() - started)"""


CYCLE = [{"step": "turn", "tools": 1}] * 8 + [{"step": "compact"}, {"step": "restart"}]


def by_command(path):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.check_output([sys.executable, "-m", "rollcheck", "replay", path])
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def by_api(path):
    return float(subprocess.check_output([sys.executable, "-c", API, path]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{length}.json") for length in (100, 1000)]
        for path in paths:
            path.write_text(json.dumps({"steps": CYCLE * (int(path.stem) // 10)}))
        for name, seconds in (("command line", by_command), ("Python API", by_api)):
            short, long = (min(seconds(path) for _ in range(3)) for path in paths)
            print(f"{name}: {short:.2f} s, {long:.2f} s, {long / short:.1f} times")
