// Replays dead letters, and words the result.

/** @import {Replay} from "../types.js" */
import { post } from "../api.js";
import { counted, sum } from "../format.js";
import { Task } from "../remote.js";

/** What was last done to dead letters, from their page or from the tour. */
export const replaying = new Task();

/**
 * Throws if any letter still fails.
 * @param {{table?: string, partition?: number, from_offset?: number, to_offset?: number}} filter
 */
export async function replay(filter) {
  /** @type {{tables: Replay[]}} */
  const { tables } = await post("errors/replay", { ...filter, timeout: "5m" });
  const failing = sum(tables, (t) => t.failing);
  const resolved = `Resolved ${counted(sum(tables, (t) => t.matched) - failing, "dead letter")}.`;
  if (failing > 0) throw new Error(`${resolved} Still failing: ${failing}, with ${tables.find((t) => t.cause)?.cause}`);
  return resolved;
}
