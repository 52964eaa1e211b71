"""A first attempt at reading a Codex log, for `rollcheck vectors run` to find fault with."""

import json
import sys

history = []
with open(sys.argv[1], encoding="utf-8") as log:
    for line in log:
        record = json.loads(line)
        if record["type"] == "response_item":
            history.append(record["payload"])
        elif record["type"] == "compacted":
            history = record["payload"]["replacement_history"]
print(json.dumps({"history": history}))
