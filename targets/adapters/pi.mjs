// pi's AgentSession behind the adapter protocol: node pi.mjs PACKAGE_DIR
//
// Each operation is the call that pi's own interface makes, and pi's model is the harness.
// A thread's id is its file's name, and a turn's id is that of its last entry.

import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { setImmediate } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const root = process.argv[2];
const cwd = "/"; // pi stores it, and resumes a session only if it exists.
const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const origin = { api: "harness", provider: "harness", baseUrl: "none:" };
const input = ["text", "image"];
const model = { ...origin, id: "harness", input, cost, contextWindow: 1e6, maxTokens: 1e4 };
const settings = { compaction: { enabled: false, keepRecentTokens: 1 }, retry: { enabled: false } };
const STOPS = {
  ok: { stopReason: "stop" },
  fail: { stopReason: "error", errorMessage: "stand-in failed" },
  interrupt: { stopReason: "aborted", errorMessage: "stand-in interrupted" },
};
const about =
  "turn is AgentSession.prompt, compact is its compact, revert is its navigateTree to the turn's prompt," +
  " fork is AgentSessionRuntime.fork, resume is SessionManager.open, and threads is SessionManager.list.";
const REFUSED = /^(Nothing to compact|Already compacted|This session has not been saved)/;
const SUMMARY = /^The conversation history [^\n]*\n\n<summary>\n(.*)\n<\/summary>$/s;
const ROLES = { User: "user", Assistant: "assistant", "Assistant thinking": "reasoning" };
const SPEAKER = Object.keys(ROLES).join("|");
const QUOTED = new RegExp(`\\n\\[(${SPEAKER})\\]: (.*?)(?=\\n\\n\\[(?:${SPEAKER})\\]: |$)`, "gs");

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const read = async () => JSON.parse((await lines.next()).value ?? "null");
const write = (line) => process.stdout.write(`${JSON.stringify(line)}\n`);

const sessions = new Map();
let pi, folder, services, request, asked;

const textOf = ({ content }) => content.map((part) => part.text).join("");
const endingOf = (error) => error.match(/stand-in (failed|interrupted)$/)?.[1];

// pi's providers leave out an answer that failed or was interrupted.
function items(messages) {
  const sent = messages.filter(({ role, stopReason }) => role === "user" || stopReason === "stop");
  return sent.flatMap((message) => {
    const text = textOf(message);
    const summary = text.match(SUMMARY);
    if (summary) return { role: "summary", text: summary[1] };
    const part = (type) => message.content.find((each) => each.type === type);
    const [picture, thought] = [part("image"), part("thinking")];
    const image = picture && `data:${picture.mimeType};base64,${picture.data}`;
    const said = { role: message.role, text, image };
    if (!thought) return said;
    return [{ role: "reasoning", text: thought.thinking, signature: thought.thinkingSignature }, said];
  });
}

// What pi wants summarised, it writes out as one prompt.
function summarised(prompt) {
  const previous = prompt.match(/^<previous-summary>\n(.*)\n<\/previous-summary>$/ms);
  const [conversation] = prompt.split(/\n<\/conversation>\n|\n\n# Instructions\n/);
  const found = [...conversation.matchAll(QUOTED)];
  const messages = found.map(([, role, text]) => ({ role: ROLES[role], text }));
  return previous ? [{ role: "summary", text: previous[1] }, ...messages] : messages;
}

async function answer(messages) {
  if (request.op === "turn") write({ ask: "model", items: items(messages) });
  else write({ ask: "summary", items: summarised(textOf(messages.at(-1))) });
  const { kind, text, reasoning, tokens = 0 } = await read();
  if (kind === "interrupt") void sessions.get(request.thread).abort();
  const content = kind === "ok" ? [{ type: "text", text }] : [];
  if (reasoning)
    content.unshift({ type: "thinking", thinking: reasoning.text, thinkingSignature: reasoning.signature });
  const usage = { ...cost, input: tokens, totalTokens: tokens, cost: { ...cost, total: 0 } };
  const from = { api: model.api, provider: model.provider, model: model.id };
  return { role: "assistant", content, ...from, usage, ...STOPS[kind], timestamp: Date.now() };
}

// 0.73.1 wants two summaries at once, so asks wait in line.
function streamSimple(_, { messages }) {
  const message = (asked = Promise.resolve(asked).then(() => answer(messages)));
  return { async *[Symbol.asyncIterator]() {}, result: () => message };
}

// 1.11.0 keeps its models in a runtime, and 0.73.1 in a registry.
async function models() {
  const credentials = { read: async () => {}, list: async () => [] };
  const options = { credentials, modelsPath: null, refreshOnCreate: false };
  const modelRuntime = await pi.ModelRuntime?.create(options);
  const authStorage = pi.AuthStorage?.inMemory();
  const modelRegistry = modelRuntime ? undefined : pi.ModelRegistry.inMemory(authStorage);
  const provider = { ...origin, apiKey: "none", models: [model], streamSimple };
  (modelRuntime ?? modelRegistry).registerProvider(model.provider, provider);
  return { modelRuntime, modelRegistry, authStorage };
}

async function load(target) {
  const resourceLoader = new pi.DefaultResourceLoader(services); // Never reloaded, it finds nothing.
  const options = { ...target, ...services, resourceLoader, model, noTools: "all" };
  const { session } = await pi.createAgentSession(options);
  session.dispose = () => {}; // pi closes the source of a fork, but the protocol leaves it loaded.
  sessions.set(basename(session.sessionFile), session);
  return { session, services };
}

const created = ({ session }) => ({ thread: basename(session.sessionFile) });

const operations = {
  async hello() {
    const { version, engines } = JSON.parse(readFileSync(join(root, "package.json")));
    const [needed] = engines.node.match(/[\d.]+/);
    if (process.versions.node.localeCompare(needed, "en", { numeric: true }) < 0)
      return { error: `pi ${version} needs Node ${needed} or later, but this is ${process.version}` };
    // The bundle is what the `pi` command runs, and loads in half the time.
    const modules = ["dist/bundle/index.js", "dist/index.js"].map((name) => join(root, name));
    pi = await import(pathToFileURL(modules.find(existsSync)));
    const settingsManager = pi.SettingsManager.inMemory(settings);
    services = { ...(await models()), cwd, agentDir: pi.getAgentDir(), settingsManager };
    folder = request.folder;
    const capabilities = [
      ...["model", "endings", "summary-errors", "fork", "fork-at-turn", "revert", "thread-list"],
      ...["reasoning", "content:image", "content:lone-surrogate"],
    ];
    return { protocol: 1, name: "pi", version, about, capabilities, second_writer: "shared", logs: "*.jsonl" };
  },
  start: async () => created(await load({ sessionManager: pi.SessionManager.create(cwd, folder) })),
  async resume(session, { thread }) {
    if (session) return {};
    // Without the folder, pi would put a fork among the user's own sessions.
    await load({ sessionManager: pi.SessionManager.open(join(folder, thread), folder, cwd) });
    return {};
  },
  async turn(session, { user, image }) {
    const [, mimeType, data] = image?.match(/^data:(.*);base64,(.*)$/) ?? [];
    await session.prompt(user, image && { images: [{ type: "image", mimeType, data }] });
    await setImmediate(); // 0.73.1 writes from a queue that `prompt` does not wait for.
    const error = session.state.errorMessage;
    const ending = error ? endingOf(error) : "completed";
    if (!ending) throw new Error(error);
    return { turn: session.sessionManager.getLeafId(), ending };
  },
  async compact(session) {
    await session.compact();
    return {};
  },
  // 1.11.0 builds each request from the entries, and 0.73.1 from the agent's own list.
  history(session) {
    const { messages } = session.sessionManager.buildSessionProjection?.() ?? session;
    return { items: items(pi.convertToLlm(messages)) };
  },
  async fork(session, { through }) {
    const runtime = new pi.AgentSessionRuntime(session, services, load);
    await runtime.fork(through ?? session.sessionManager.getLeafId(), { position: "at" });
    return created(runtime);
  },
  async revert(session, { before }) {
    const branch = session.sessionManager.getBranch(before);
    await session.navigateTree(branch.findLast(({ message }) => message?.role === "user")?.id ?? before);
    return {};
  },
  async threads() {
    const found = await pi.SessionManager.list(cwd, folder);
    return { threads: found.map(({ path }) => basename(path)) };
  },
};

function failure({ message }) {
  if (endingOf(message)) return { ending: endingOf(message) };
  const error = message.replace(/\/\S+\.jsonl/g, "FILE"); // Names hold the time.
  return REFUSED.test(error) ? { error, refused: true } : { error };
}

while ((request = await read())) {
  const perform = async () => operations[request.op](sessions.get(request.thread), request);
  const reply = await perform().catch(failure);
  await asked; // A compaction may fail while its second ask is open.
  write(reply);
}
