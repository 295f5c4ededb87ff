// The API as the page uses it. openapi.yaml has every field.

/** @typedef {{level: string, buckets: number, waiting: number}} Level */
/** @typedef {{name: string, level: string, start: string, end: string, waiting: number, damaged: boolean}} Bucket */
/** @typedef {{id: string, url: string, shards: number[], problem?: string}} Instance */
/**
 * @typedef {{topic: string, state: string, detail?: string, blocked?: string, waiting: number, overdue: number,
 *   tap_lag: number, filed_total: number, rewritten_total: number, cancelled_total: number}} Topic
 */
/**
 * @typedef {{version: string, instance: string, now: string, ready: boolean, not_ready?: string, partial?: boolean,
 *   clock_skew_seconds: number, waiting: number, levels: Level[], buckets: Bucket[], topics: Topic[],
 *   instances?: Instance[], gateway?: {connections: number}}} Status
 */
/**
 * @typedef {{topic: string, id: string, state: string, detail?: string, due?: string, rescheduled?: number, bucket?: string,
 *   key?: string, properties?: Record<string, string>, copy_topic?: string, copy_id?: string}} Message
 */
/** @typedef {{outcome: string, detail?: string}} Result */

const tokenKey = "tarry-token";

export class Unauthorized extends Error {}

/** Keeps a token for this tab alone. @param {string} token */
export function signIn(token) {
  sessionStorage.setItem(tokenKey, token.trim().replace(/^Bearer /, ""));
}

/** @template T @param {string} path @param {RequestInit} init @returns {Promise<T>} */
async function call(path, init) {
  const token = sessionStorage.getItem(tokenKey);
  if (token && !/^[!-~]+$/.test(token)) throw new Unauthorized("A token has only ASCII characters, and no spaces.");
  const headers = new Headers({ "Content-Type": "application/json" });
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(path, { ...init, headers, signal: AbortSignal.timeout(70_000) }).catch(() => {
    throw new Error("tarry does not answer.");
  });
  if (response.status === 401) throw new Unauthorized(token ? "That token is not accepted." : "");
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

/** @template T @param {string} route @param {Record<string, string>} query @returns {Promise<T>} */
export const get = (route, query = {}) => call(`v1/${route}?${new URLSearchParams(query)}`, {});

/** @template T @param {string} route @param {object} body @returns {Promise<T>} */
export const post = (route, body) => call(`v1/${route}`, { method: "POST", body: JSON.stringify(body) });
