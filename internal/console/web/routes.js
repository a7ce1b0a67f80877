// The console's addresses. They are in the fragment, so the node serves one page for all of them.

/** @param {...string} parts A page, and then what it shows. */
export const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

/** Undoes link. What is malformed stays as it is, and names nothing. */
export function place() {
  return location.hash
    .replace(/^#\/?/, "")
    .split("/")
    .map((part) => {
      try {
        return decodeURIComponent(part);
      } catch {
        return part;
      }
    });
}
