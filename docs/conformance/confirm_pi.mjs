// pi's findings without rollcheck, on Linux: node confirm_pi.mjs PACKAGE_DIR
// Writes fail by a real limit on file size, which prlimit(1) sets and lifts.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const { SessionManager } = await import(resolve(process.argv[2], "dist/core/session-manager.js"));
process.on("SIGXFSZ", () => {});

const say = (session, role, text) => session.appendMessage({ role, content: [{ type: "text", text }] });
const turn = (session, n) => [say(session, "user", `u${n}`), say(session, "assistant", `a${n}`)];
const open = (session) => SessionManager.open(session.getSessionFile(), session.getSessionDir());
const size = (session) => fs.statSync(session.getSessionFile()).size;
const shown = (session) =>
  session.buildSessionContext().messages.map((m) => m.summary ?? m.content[0].text).join(" ") || "nothing";
const views = (session) => `live ${shown(session)}; resumed ${shown(open(session))}`;

function limited(bytes, work) {
  const limit = (to) => execFileSync("prlimit", [`--pid=${process.pid}`, `--fsize=${to}:`]);
  limit(bytes);
  try {
    work();
  } catch (error) {
    if (error.code !== "EFBIG") throw error;
  }
  limit("unlimited");
}

const torn = (edit) => (session) => {
  turn(session, 1);
  const file = session.getSessionFile();
  fs.writeFileSync(file, edit(fs.readFileSync(file, "utf8")));
  const resumed = open(session);
  turn(resumed, 2);
  return views(resumed);
};

const findings = {
  "short write"(session) {
    turn(session, 1);
    limited(size(session) + 20, () => turn(session, 2));
    turn(session, 3);
    return views(session);
  },
  "failed write"(session) {
    turn(session, 1);
    limited(size(session), () => turn(session, 2));
    turn(session, 3);
    return views(session);
  },
  "torn line": torn((data) => `${data}{"type":"mess`),
  "zeroed line": torn((data) => `${data}\0\0\0`),
  "header with no newline": torn((data) => data.split("\n")[0]),
  "failed first write"(session) {
    limited(20, () => turn(session, 1));
    turn(session, 2);
    return views(session);
  },
  async "partial fork"(session) {
    turn(session, 1);
    limited(size(session) - 20, () => open(session).createBranchedSession(session.getLeafId()));
    const listed = await SessionManager.list("/", session.getSessionDir());
    return `listed ${listed.map(({ path }) => shown(SessionManager.open(path))).sort().join("; ")}`;
  },
  "second writer"(session) {
    turn(session, 1);
    turn(open(session), 2);
    turn(session, 3);
    return views(session);
  },
};

for (const [name, finding] of Object.entries(findings)) {
  const folder = fs.mkdtempSync(join(tmpdir(), "pi-"));
  try {
    console.log(`${name}: ${await finding(SessionManager.create("/", folder))}`);
  } catch (error) {
    console.log(`${name}: ${error.code ?? error}`);
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}
