// The state of what a page fetches or does, besides the status.

import { messageOf } from "./api.js";
import { refresh } from "./live.js";
import { redraw } from "./screen.js";

const retryMs = 5000;

/**
 * An answer that is fetched again when what it depends on has changed. The old one shows meanwhile.
 * @template T
 */
export class Remote {
  /** @type {T | undefined} */
  value;
  error = "";
  #fetch;
  #busy = false;
  /** @type {string | undefined} */
  #version;

  /** @param {() => Promise<T>} fetch */
  constructor(fetch) {
    this.#fetch = fetch;
  }

  /** @param {string} version Differs whenever the answer may. */
  at(version) {
    if (version !== this.#version && !this.#busy) void this.#load(version);
    return this;
  }

  /** @param {string} version */
  async #load(version) {
    this.#version = version;
    this.#busy = true;
    try {
      this.value = await this.#fetch();
      this.error = "";
    } catch (error) {
      this.error = messageOf(error);
      setTimeout(() => {
        this.#version = undefined;
      }, retryMs);
    }
    this.#busy = false;
    redraw();
  }
}

/** Something that the user asks for, one at a time, and how it last went. */
export class Task {
  busy = false;
  failed = false;
  message = "";

  /** @param {() => Promise<string>} work Returns what to tell the user. */
  async run(work) {
    if (this.busy) return;
    Object.assign(this, { busy: true, failed: false, message: "" });
    redraw();
    try {
      this.message = await work();
    } catch (error) {
      Object.assign(this, { failed: true, message: messageOf(error) });
    }
    this.busy = false;
    refresh();
    redraw();
  }
}
