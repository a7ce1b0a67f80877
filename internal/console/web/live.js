// Keeps up with the node: who the user is, and the status, once a second.

/** @import {Caller, Status, Tour} from "./types.js" */
import { Failure, get, messageOf } from "./api.js";
import { nodeNow } from "./clock.js";
import { record, recordSilence } from "./history.js";
import { redraw } from "./screen.js";

const intervalMs = 1000;

/** @type {{caller?: Caller, status?: Status, tour?: Tour, heardAt?: string, trouble?: {message: string, silent: boolean}}} */
export const live = {};

export const isAdmin = () => live.caller?.role === "admin";

/** @type {(() => void) | undefined} */
let wake;

async function poll() {
  try {
    // After an outage it may be another process, with other users.
    if (!live.caller || live.trouble) live.caller = /** @type {Caller} */ (await get("whoami"));
    if (live.caller.role) {
      /** @type {[Status, Tour | undefined]} */
      const [status, tour] = await Promise.all([get("status"), live.caller.demo ? get("demo") : undefined]);
      record(status);
      Object.assign(live, { status, tour, heardAt: new Date(nodeNow()).toISOString() });
    } else if (live.status) {
      signOut();
    }
    live.trouble = undefined;
  } catch (error) {
    recordSilence();
    live.trouble = { message: messageOf(error), silent: !(error instanceof Failure) || error.status === 0 };
  }
  redraw();
}

/** Polls for as long as the page is open, and one request at a time. */
export async function follow() {
  document.addEventListener("visibilitychange", refresh);
  for (;;) {
    await poll();
    await new Promise((resolve) => {
      wake = () => resolve(undefined);
      setTimeout(resolve, document.hidden ? 5 * intervalMs : intervalMs);
    });
  }
}

/** Polls now, after something that changes the status. */
export function refresh() {
  wake?.();
}

/** Loads the page again, which leaves nothing of what the user saw. */
export function signOut() {
  sessionStorage.clear();
  location.reload();
}
