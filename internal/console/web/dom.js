// Describes elements, and brings the document in line with a description.
// A string only ever becomes a text node. Elements are kept where they can be, and so are focus, selection and scrolling.

/** @typedef {string | number | boolean | undefined | ((event: never) => void) | Record<string, string>} Prop */
/** @typedef {{tag: string, props: Record<string, Prop>, children: View[]}} Tag */
/** @typedef {Tag | string | false | null | undefined | Views} View */
/** @typedef {View[]} Views */

const svgNamespace = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Tag>} */
const shown = new WeakMap();

/**
 * Props are attributes, but for `on...` handlers, `style`, `value`, and `key`, a change of which makes a new element.
 * @param {string} selector A tag and its classes, such as "div.card.wide".
 * @param {Record<string, Prop>} [props]
 * @param {...View} children
 * @returns {Tag}
 */
export function h(selector, props = {}, ...children) {
  const [tag = "", ...classes] = selector.split(".");
  if (typeof props.class === "string") classes.push(props.class);
  return { tag, props: { ...props, class: classes.join(" ") || undefined }, children };
}

/**
 * @param {View} view
 * @returns {(Tag | string)[]} What is absent keeps its place, so that its neighbours keep theirs.
 */
function flatten(view) {
  return Array.isArray(view) ? view.flatMap(flatten) : [view || ""];
}

/**
 * @param {Element} parent
 * @param {View} view
 */
export function render(parent, view) {
  const wanted = flatten(view);
  wanted.forEach((want, i) => {
    const old = parent.childNodes[i];
    const node = old && fits(old, want) ? old : create(parent, want);
    if (typeof want !== "string") update(/** @type {HTMLElement} */ (node), want);
    else if (node.nodeValue !== want) node.nodeValue = want;
    if (!old) parent.append(node);
    else if (node !== old) old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * @param {Node} node
 * @param {Tag | string} want
 */
function fits(node, want) {
  if (typeof want === "string") return node instanceof Text;
  const had = shown.get(node);
  return had?.tag === want.tag && had.props.key === want.props.key;
}

/**
 * @param {Element} parent
 * @param {Tag | string} want
 */
function create(parent, want) {
  if (typeof want === "string") return new Text();
  const isSVG = want.tag === "svg" || parent.namespaceURI === svgNamespace;
  return isSVG ? document.createElementNS(svgNamespace, want.tag) : document.createElement(want.tag);
}

/**
 * @param {HTMLElement} element
 * @param {Tag} want
 */
function update(element, want) {
  const had = shown.get(element);
  if (had === want) return;
  shown.set(element, want);
  render(element, want.children);
  for (const name of Object.keys({ ...had?.props, ...want.props })) {
    const value = want.props[name];
    if (name === "value") {
      if (Reflect.get(element, name) !== value) Reflect.set(element, name, value ?? "");
    } else if (name === "key" || value === had?.props[name]) {
      // Nothing to do.
    } else if (name.startsWith("on")) {
      Reflect.set(element, name, value);
    } else if (typeof value === "object") {
      // The content security policy refuses a style attribute, but not this.
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    } else if (value === undefined || value === false) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
}
