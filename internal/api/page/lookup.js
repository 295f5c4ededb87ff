// Look-up and listing, with cancel and reschedule.
import { get, post } from "./api.js";
import { byId, el, input, link, pill, short, table, time, words } from "./dom.js";

/** @typedef {import("./api.js").Message} Message */
/** @typedef {import("./api.js").Result} Result */

const pageSize = "10";

/** The message that the buttons act on, which is always the one shown. @type {Message | undefined} */
let shown;

/** @param {string} text @param {string} tone */
function say(text, tone) {
  byId("said").textContent = text;
  byId("said").className = tone;
}

/** @param {Message | undefined} message @param {Node[]} content */
function display(message, ...content) {
  shown = message;
  byId("found").replaceChildren(...content);
  byId("change").hidden = message?.state !== "waiting";
}

/** @param {() => Promise<void>} action */
function attempt(action) {
  say("", "");
  action().catch((/** @type {Error} */ error) => say(error.message || "Sign in first.", "bad"));
}

/** @param {string} topic @param {string} id */
async function trace(topic, id) {
  /** @type {Message} */
  const m = await get("message", { topic, id });
  /** @type {[string, string | Node | undefined][]} */
  const facts = [
    ["State", pill(m.state)], ["Because", m.detail], ["ID", `${m.id} on ${short(m.topic)}`], ["Due", m.due && time(m.due)],
    ["Reschedules", m.rescheduled?.toString()], ["Bucket", m.bucket], ["Copy", m.copy_id && `${m.copy_id} on ${short(m.copy_topic ?? m.topic)}`],
    ["Key", m.key], ["Properties", m.properties && el("div", "", ...Object.entries(m.properties).map(([k, v]) => el("div", "", `${k} = ${v}`)))],
  ];
  display(m, el("dl", "facts", ...facts.flatMap(([name, value]) => (value ? [el("dt", "", name), el("dd", "", value)] : []))));
}

/** @param {string} topic @param {string} page */
async function list(topic, page) {
  /** @type {{messages: Message[], next?: string}} */
  const { messages, next } = await get("messages", { topic, page, limit: pageSize });
  const rows = messages.map((m) => [link(m.id, () => lookUp(topic, m.id)), time(m.due ?? ""), m.key ?? ""]);
  display(undefined, rows.length ? el("div", "scroll", table(["ID", "Due", "Key"], rows)) : el("p", "dim", "Nothing is waiting."),
    ...(next ? [link("Next page", () => attempt(() => list(topic, next)))] : []));
}

/** Shows a message or, with no ID, those that are due first. @param {string} topic @param {string} id */
export function lookUp(topic, id) {
  input("topic").value = topic;
  input("id").value = id;
  display(undefined);
  byId("find").scrollIntoView({ block: "nearest" });
  attempt(() => (id.trim() ? trace(topic, id) : list(topic, "")));
}

/** @param {string} hoped @param {(m: Message) => Promise<Result>} request */
function change(hoped, request) {
  const m = shown;
  if (!m) return;
  attempt(async () => {
    const { outcome, detail } = await request(m);
    say(outcome === hoped ? `The message is ${hoped}.` : `Not ${hoped}: ${detail ?? words(outcome)}.`, outcome === hoped ? "good" : "bad");
    await trace(m.topic, m.id);
  });
}

byId("find").onsubmit = (event) => {
  event.preventDefault();
  lookUp(input("topic").value, input("id").value);
};
byId("change").onsubmit = (event) => {
  event.preventDefault();
  change("rescheduled", ({ topic, id }) => post("reschedule", { topic, id, at: input("when").value }));
};
byId("cancel").onclick = () => {
  if (!confirm(`Cancel message ${shown?.id}? It will never be delivered.`)) return;
  change("cancelled", async ({ topic, id }) => /** @type {{results: Result[]}} */ (await post("cancel", { topic, ids: [id] })).results[0]);
};
