// pi's SessionManager behind the adapter protocol: node pi.mjs PACKAGE_DIR
//
// A thread's id is its file's name, and a turn's id is that of its answer's entry.

import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const root = process.argv[2];
const { SessionManager } = await import(pathToFileURL(join(root, "dist/core/session-manager.js")));
const CWD = "/work/a";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const write = (line) => process.stdout.write(`${JSON.stringify(line)}\n`);
async function read() {
  const { value, done } = await lines.next();
  return done ? null : JSON.parse(value);
}

let folder;
const sessions = new Map();
// Without the folder, pi would put a fork among the user's own sessions.
const open = (thread) => SessionManager.open(join(folder, thread), folder, CWD);

function keep(session) {
  const thread = basename(session.getSessionFile());
  sessions.set(thread, session);
  return { thread };
}

function message(role, text) {
  const origin = role === "assistant" ? { provider: "none", model: "none", stopReason: "stop" } : {};
  return { role, content: [{ type: "text", text }], ...origin, timestamp: Date.now() };
}

function items(session) {
  return session.buildSessionContext().messages.map(({ role, summary, content }) =>
    role === "compactionSummary"
      ? { role: "summary", text: summary }
      : { role, text: content.map((part) => part.text).join("") },
  );
}

const operations = {
  hello(request) {
    folder = request.folder;
    return {
      protocol: 1,
      name: "pi",
      version: JSON.parse(readFileSync(join(root, "package.json"))).version,
      capabilities: [
        ...["fork", "fork-at-turn", "revert", "thread-list"],
        ...["content:over-budget", "content:at-budget", "content:lone-surrogate"],
      ],
      retains: "last-turn",
      second_writer: "shared",
      logs: "*.jsonl",
    };
  },
  start: () => keep(SessionManager.create(CWD, folder)),
  resume({ thread }) {
    if (!sessions.has(thread)) keep(open(thread));
    return {};
  },
  turn({ user, answer }, session) {
    session.appendMessage(message("user", user));
    return { turn: session.appendMessage(message("assistant", answer)) };
  },
  async compact(request, session) {
    write({ ask: "summary", items: items(session) });
    const { text } = await read();
    const firstKept = session.getBranch().findLast((entry) => entry.message?.role === "user");
    session.appendCompaction(text, firstKept?.id, 0);
    return {};
  },
  history: (request, session) => ({ items: items(session) }),
  // Branching turns a manager into the fork's, so pi forks from a second one.
  fork({ thread, through }, session) {
    const fork = open(thread);
    fork.createBranchedSession(through ?? session.getLeafId());
    return keep(fork);
  },
  // pi saves a move of the leaf only with the next entry.
  revert({ before }, session) {
    const { parentId } = session.getEntry(session.getEntry(before).parentId);
    if (parentId) session.branch(parentId);
    else session.resetLeaf();
    session.appendCustomEntry("revert");
    return {};
  },
  async threads() {
    const found = await SessionManager.list(CWD, folder);
    return { threads: found.map(({ path }) => basename(path)) };
  },
};

for (let request; (request = await read()); ) {
  try {
    write(await operations[request.op](request, sessions.get(request.thread)));
  } catch (error) {
    write({ error: String(error).replace(/\/\S+\.jsonl/g, "FILE") }); // Names hold the time.
  }
}
