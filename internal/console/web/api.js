// Calls the node that served the page, with the credentials that this tab has been given.

import { setClock } from "./clock.js";

const storageKey = "tarn.authorization";

/** The node's refusal, or with status 0 its silence. */
export class Failure extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} authorization An Authorization header. */
export const keepCredentials = (authorization) => sessionStorage.setItem(storageKey, authorization);

/**
 * Returns an answer of status 200, or throws a Failure. With a body it is a POST.
 * @param {string} route Without its first slash.
 * @param {{body?: object, signal?: AbortSignal, authorization?: string}} [options]
 */
export async function call(route, { body, signal, authorization = sessionStorage.getItem(storageKey) ?? "" } = {}) {
  const headers = new Headers({ "X-Requested-With": "console" });
  if (authorization) headers.set("Authorization", authorization);
  if (body) headers.set("Content-Type", "application/json");
  // Relative, so that it holds behind a proxy's prefix.
  const response = await fetch(`../${route}`, { method: body ? "POST" : "GET", body: body && JSON.stringify(body), headers, signal }).catch(
    () => {
      throw new Failure("The node does not answer.", 0);
    },
  );
  setClock(response.headers.get("Date"));
  if (response.ok) return response;
  /** @type {{error?: string}} */
  const refusal = await response.json().catch(() => ({}));
  throw new Failure(refusal.error ?? `The answer was HTTP ${response.status}.`, response.status);
}

/**
 * @template T
 * @param {string} route
 * @param {Record<string, string>} [parameters]
 * @returns {Promise<T>}
 */
export async function get(route, parameters) {
  const query = parameters ? `?${new URLSearchParams(parameters)}` : "";
  return (await call(route + query, { signal: AbortSignal.timeout(15_000) })).json();
}

/**
 * @template T
 * @param {string} route
 * @param {object} body
 * @returns {Promise<T>}
 */
export async function post(route, body) {
  return (await call(route, { body })).json();
}

/**
 * Yields an answer's lines as they come. Leaving the loop hangs up, which cancels the work at the node.
 * @param {Response} response
 */
export async function* lines(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = "", chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const whole = chunk.value.split("\n");
      whole[0] = rest + whole[0];
      rest = whole.pop() ?? "";
      yield* whole;
    }
  } finally {
    await reader.cancel().catch(() => {}); // It fails only if the answer has already broken off.
  }
}
