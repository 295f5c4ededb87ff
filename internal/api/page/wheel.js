// The chart and the wheel, both drawn from the buckets' counts.
import { count, el, show, time } from "./dom.js";

/** @typedef {import("./api.js").Status} Status */

const minute = 60_000, hour = 60 * minute, day = 24 * hour;
/** Each column's label, and how far from now it ends. @type {[string, number][]} */
const columns = [
  ["1 min", minute], ["10 min", 10 * minute], ["1 h", hour], ["6 h", 6 * hour], ["1 day", day],
  ["3 days", 3 * day], ["7 days", 7 * day], ["30 days", 30 * day], ["later", Infinity],
];
const tallest = 160; // pixels
const mostBuckets = 240; // drawn for one level
const compact = new Intl.NumberFormat("en", { notation: "compact" });

/** @param {number} level */
const colour = (level) => `level-${level % 4}`;

/** A bucket's messages are taken as spread evenly over what is left of its span. @param {Status} status */
export function drawChart(status) {
  const now = Date.parse(status.now);
  const sums = columns.map(() => status.levels.map(() => 0));
  for (const bucket of status.buckets) {
    const level = status.levels.findIndex((l) => l.level === bucket.level);
    const start = Math.max(0, Date.parse(bucket.start) - now), end = Math.max(start + 1, Date.parse(bucket.end) - now);
    columns.forEach(([, to], i) => {
      const overlap = Math.min(end, to) - Math.max(start, columns[i - 1]?.[1] ?? 0);
      if (overlap > 0) sums[i][level] += (bucket.waiting * overlap) / (end - start);
    });
  }
  const totals = sums.map((levels) => Math.round(levels.reduce((a, b) => a + b, 0)));
  const most = Math.max(1, ...totals);
  show("chart", ...columns.map(([label, to], i) => {
    const parts = sums[i].map((n, level) => {
      const part = el("i", colour(level));
      part.style.height = `${n >= 0.5 ? Math.max(1, Math.round((tallest * n) / most)) : 0}px`;
      return part;
    });
    const column = el("div", "column", totals[i] ? compact.format(totals[i]) : "", ...parts.reverse(), el("small", "", to < Infinity ? `≤ ${label}` : label));
    column.title = `About ${count(totals[i])} messages`;
    return column;
  }));
}

/** @param {Status} status */
export function drawWheel(status) {
  show("wheel", ...status.levels.map((level, i) => {
    const buckets = status.buckets.filter((b) => b.level === level.level);
    const most = buckets.reduce((n, b) => Math.max(n, b.waiting), 1);
    const cells = buckets.slice(0, mostBuckets).map((bucket) => {
      const cell = el("i", bucket.damaged ? "damaged" : "");
      cell.style.opacity = (0.25 + (0.75 * Math.max(0, bucket.waiting)) / most).toFixed(2);
      cell.title = `${count(bucket.waiting)} waiting, from ${time(bucket.start)}\n${bucket.name}${bucket.damaged ? "\ndamaged" : ""}`;
      return cell;
    });
    const rest = buckets.length > mostBuckets ? `and ${count(buckets.length - mostBuckets)} more` : buckets.length ? "" : "empty";
    return el("div", `level ${colour(i)}`,
      el("div", "", el("b", "", level.level), el("small", "", `${count(level.waiting)} waiting`)),
      el("div", "buckets", ...cells, el("small", "", rest)));
  }));
}
