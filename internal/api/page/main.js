// Draws the group's status, and keeps it fresh.
import { get, signIn, Unauthorized } from "./api.js";
import { byId, count, el, input, link, pill, short, show, table, time } from "./dom.js";
import { lookUp } from "./lookup.js";
import { drawChart, drawWheel } from "./wheel.js";

/** @typedef {import("./api.js").Status} Status */
/** @typedef {import("./api.js").Topic} Topic */

const refreshEvery = 2000;
const mostTopics = 300;

/** @type {Topic[]} */
let topics = [];

/** @param {string} state */
const serves = (state) => ["served", "routed", "idle"].includes(state);

function drawTopics() {
  const wanted = input("filter").value.trim().toLowerCase();
  /** @param {Topic} t */
  const state = (t) => (t.blocked ? "blocked" : t.state);
  const matching = topics.filter((t) => `${t.topic} ${state(t)}`.toLowerCase().includes(wanted))
    .sort((a, b) => Number(serves(state(a))) - Number(serves(state(b))));
  const rows = matching.slice(0, mostTopics).map((t) => [
    link(short(t.topic), () => lookUp(short(t.topic), "")), pill(state(t)), t.waiting, t.overdue, t.tap_lag,
    t.filed_total, t.rewritten_total, t.cancelled_total, el("small", "", t.blocked ?? t.detail ?? ""),
  ]);
  show("topics", rows.length ? table(["Partition", "State", "Waiting", "Overdue", "Tap lag", "Filed", "Rewritten", "Cancelled", "Note"], rows) : el("p", "dim", "None."),
    matching.length > mostTopics ? el("p", "dim", `Filter to see the other ${count(matching.length - mostTopics)}.`) : "");
}

/** @param {Status} status */
function drawFigures(status) {
  /** @param {(t: Topic) => number} of */
  const sum = (of) => topics.reduce((n, t) => n + of(t), 0);
  const overdue = sum((t) => t.overdue), served = sum((t) => Number(serves(t.state)));
  const figures = [
    ["Waiting", count(status.waiting), ""], ["Overdue", count(overdue), overdue ? "bad" : ""],
    ["Rewritten since start", count(sum((t) => t.rewritten_total)), ""], ["Cancelled since start", count(sum((t) => t.cancelled_total)), ""],
    ["Partitions served", `${count(served)} of ${count(topics.length)}`, served < topics.length ? "warn" : ""],
    ...(status.gateway ? [["Gateway connections", count(status.gateway.connections), ""]] : []),
  ];
  show("figures", ...figures.map(([name, value, tone]) => el("div", "", el("dt", "", name), el("dd", tone, value))));
}

/** @param {string} health @param {string} tone @param {string} problem */
function drawHealth(health, tone, problem) {
  show("health", health);
  byId("health").className = `pill ${tone}`;
  show("problem", problem);
  byId("problem").hidden = !problem;
}

/** @param {Status} status */
function draw(status) {
  topics = status.topics;
  drawHealth(status.ready ? "ready" : "not ready", status.ready ? "good" : "warn", [
    status.not_ready && `Not ready: ${status.not_ready}.`,
    status.partial && "Some shard has no owner that answers, so the figures are too low.",
    status.buckets.some((b) => b.damaged) && "A bucket has a damaged block.",
    status.clock_skew_seconds && `This instance's clock is ${Math.round(status.clock_skew_seconds)} s from the brokers'.`,
  ].filter(Boolean).join(" "));
  show("about", `${status.version} · as of ${time(status.now.replace(/\.\d+/, ""))}`);
  drawFigures(status);
  drawChart(status);
  drawWheel(status);
  drawTopics();
  show("topic-names", ...[...new Set(topics.map((t) => short(t.topic).replace(/-partition-\d+$/, "")))].map((name) => new Option(name)));
  show("instances", table(["Instance", "Role", "Shards"], (status.instances ?? []).map((m) => [
    el("div", "", m.id, el("div", "dim", m.url + (m.id === status.instance ? " (this one)" : "")), el("small", "bad", m.problem ?? "")),
    pill(m.shards.length ? "owner" : "standby"), m.shards.join(", "),
  ])));
}

async function refresh() {
  try {
    draw(await get("status"));
    byId("content").hidden = false;
    byId("sign-in").hidden = true;
  } catch (error) {
    const locked = error instanceof Unauthorized;
    drawHealth(locked ? "signed out" : "no answer", locked ? "dim" : "bad", /** @type {Error} */ (error).message);
    byId("sign-in").hidden = !locked;
    byId("content").hidden ||= locked;
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, refreshEvery);
}

byId("filter").oninput = drawTopics;
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(input("token").value);
  input("token").value = "";
  refresh();
};
keepFresh();
