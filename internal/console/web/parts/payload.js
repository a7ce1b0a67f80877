// Shows a record's bytes: as text if they are that, and else as a hex dump.

import { h } from "../dom.js";
import { bytes } from "../format.js";

const bytesPerLine = 16;

/**
 * @param {Uint8Array} data
 * @param {boolean} cut The last character may be incomplete.
 */
function asText(data, cut) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(data, { stream: cut });
    return /[^\P{C}\t\r\n]/u.test(text) ? undefined : text;
  } catch {
    return undefined;
  }
}

/** @param {Uint8Array} data */
function asHex(data) {
  const lines = [];
  for (let at = 0; at < data.length; at += bytesPerLine) {
    const line = [...data.subarray(at, at + bytesPerLine)];
    const digits = line.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = line.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "·")).join("");
    lines.push(`${at.toString(16).padStart(4, "0")}  ${digits.padEnd(3 * bytesPerLine)} ${letters}`);
  }
  return lines.join("\n");
}

/**
 * @param {string} title
 * @param {string | null} base64 The first bytes.
 * @param {number} size Of the whole.
 */
export function payload(title, base64, size) {
  const data = Uint8Array.from(atob(base64 ?? ""), (c) => c.charCodeAt(0));
  const cut = data.length < size;
  const text = asText(data, cut);
  const notes = [base64 === null ? "none" : bytes(size)];
  if (cut) notes.push(`the first ${data.length} bytes`);
  if (data.length >= 5 && data[0] === 0) notes.push(`framed with schema id ${new DataView(data.buffer).getUint32(1)}`);
  return h(
    "figure.payload",
    {},
    h("figcaption", {}, h("strong", {}, title), ` ${notes.join(" · ")}`),
    size > 0 && h("pre", { class: text === undefined ? "hex" : "text" }, text ?? asHex(data)),
  );
}
