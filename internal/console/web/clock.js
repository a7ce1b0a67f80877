// The node's time, so that ages hold on a machine whose own clock is wrong.

/** A Date header has whole seconds, and takes time to come. */
const toleranceMs = 5000;

let aheadMs = 0;

/** @param {string | null} date The Date header of an answer. */
export function setClock(date) {
  const found = Date.parse(date ?? "") - Date.now();
  if (Math.abs(found - aheadMs) > toleranceMs) aheadMs = Math.abs(found) > toleranceMs ? found : 0;
}

export const nodeNow = () => Date.now() + aheadMs;
