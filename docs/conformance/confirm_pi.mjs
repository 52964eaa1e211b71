// pi's findings without rollcheck, in its AgentSession, on Linux: node confirm_pi.mjs PACKAGE_DIR
// The model answers u1 with a1. Writes fail by a real limit on file size, which prlimit(1) sets.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setImmediate } from "node:timers/promises";

const home = fs.mkdtempSync(join(tmpdir(), "pi-"));
process.env.PI_CODING_AGENT_DIR = home;
process.on("exit", () => fs.rmSync(home, { recursive: true }));
process.on("SIGXFSZ", () => {});
const pi = await import(resolve(process.argv[2], "dist/index.js"));

const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const origin = { api: "echo", provider: "echo", baseUrl: "none:" };
const model = { ...origin, id: "echo", input: ["text"], cost, contextWindow: 1e6, maxTokens: 1e4 };

function streamSimple(_, { messages }) {
  const content = [{ type: "text", text: messages.at(-1).content[0].text.replace("u", "a") }];
  const usage = { ...cost, totalTokens: 0, cost: { ...cost, total: 0 } };
  const message = { ...origin, role: "assistant", model: model.id, content, usage, stopReason: "stop" };
  return { async *[Symbol.asyncIterator]() {}, result: async () => message };
}

const settingsManager = pi.SettingsManager.inMemory();
const services = { cwd: home, agentDir: home, settingsManager };
if (pi.ModelRuntime) services.modelRuntime = await pi.ModelRuntime.create({ refreshOnCreate: false });
else services.modelRegistry = pi.ModelRegistry.inMemory(pi.AuthStorage.inMemory());
const provider = { ...origin, apiKey: "none", models: [model], streamSimple };
(services.modelRuntime ?? services.modelRegistry).registerProvider(model.provider, provider);

async function load({ sessionManager }) {
  const resourceLoader = new pi.DefaultResourceLoader(services);
  const options = { ...services, sessionManager, resourceLoader, model, noTools: "all" };
  return { ...(await pi.createAgentSession(options)), services };
}

const open = async (file) => (await load({ sessionManager: pi.SessionManager.open(file) })).session;
const size = (session) => fs.statSync(session.sessionFile).size;
const views = async (session) =>
  `live ${shown(session)}; resumed ${shown(await open(session.sessionFile))}`;

// 1.11.0 builds each request from the entries, and 0.73.1 from the agent's own list.
function shown(session) {
  const { messages } = session.sessionManager.buildSessionProjection?.() ?? session;
  const sent = messages.filter(({ role, stopReason }) => role === "user" || stopReason === "stop");
  return sent.map(({ content }) => content[0].text).join(" ") || "nothing";
}

async function turn(session, n) {
  await session.prompt(`u${n}`);
  await setImmediate(); // 0.73.1 writes from a queue that `prompt` does not wait for.
  if (session.state.errorMessage) throw new Error(session.state.errorMessage);
}

const outcome = (work) => work.then(() => "no error", ({ message }) => message.split(":")[0]);

async function limited(bytes, work) {
  const limit = (to) => execFileSync("prlimit", [`--pid=${process.pid}`, `--fsize=${to}:`]);
  limit(bytes);
  const reported = await outcome(work());
  limit("unlimited");
  return reported;
}

const failed = (room) => async (session) => {
  await turn(session, 1);
  const reported = await limited(size(session) + room, () => turn(session, 2));
  await turn(session, 3);
  return `${reported}; ${await views(session)}`;
};

const torn = (edit) => async (session) => {
  await turn(session, 1);
  const file = session.sessionFile;
  fs.writeFileSync(file, edit(fs.readFileSync(file, "utf8")));
  const resumed = await open(file);
  await turn(resumed, 2);
  return views(resumed);
};

const findings = {
  "short write": failed(20),
  "failed write": failed(0),
  "torn line": torn((data) => `${data}{"type":"mess`),
  "zeroed line": torn((data) => `${data}\0\0\0`),
  "header with no newline": torn((data) => data.split("\n")[0]),
  async "failed first write"(session) {
    const first = await limited(20, () => turn(session, 1));
    const second = await outcome(turn(session, 2));
    return `${first}, then ${second}; ${await views(session).catch(() => "cannot be resumed")}`;
  },
  async "partial fork"(session) {
    await turn(session, 1);
    const manager = session.sessionManager;
    const runtime = new pi.AgentSessionRuntime(session, services, load);
    const clone = () => runtime.fork(manager.getLeafId(), { position: "at" });
    const reported = await limited(size(session) - 20, clone);
    const listed = await pi.SessionManager.list(home, manager.getSessionDir());
    const opened = await Promise.all(listed.map(({ path }) => open(path)));
    return `${reported}; listed ${opened.map(shown).sort().join("; ")}`;
  },
  async "second writer"(session) {
    await turn(session, 1);
    await turn(await open(session.sessionFile), 2);
    await turn(session, 3);
    return views(session);
  },
  async revert(session) {
    await turn(session, 1);
    await turn(session, 2);
    await session.navigateTree(session.getUserMessagesForForking().at(-1).entryId);
    await new pi.AgentSessionRuntime(session, services, load).dispose();
    return views(session);
  },
};

for (const [name, finding] of Object.entries(findings)) {
  const sessionManager = pi.SessionManager.create(home, fs.mkdtempSync(join(home, "sessions-")));
  const { session } = await load({ sessionManager });
  console.log(`${name}: ${await finding(session).catch(String)}`);
}
