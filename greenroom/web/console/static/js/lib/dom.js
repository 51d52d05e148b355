// Building elements. A string always becomes a text node: nothing here parses HTML.

const SVG = "http://www.w3.org/2000/svg";
const ICONS = new URL("../../icons.svg", import.meta.url);

// Scripts send every form, so none may leave the page.
addEventListener("submit", (event) => event.preventDefault(), { capture: true });

export const $ = (selector, root = document) => root.querySelector(selector);

/**
 * `el("a.chip", { href, onclick }, "text")`. Attributes and children that are null or false are left
 * out. A button submits its form only if it is given that type.
 */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (tag === "button") element.type = "button";
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(
    ...children.flat(Infinity).filter((child) => child != null && child !== false),
  );
  return element;
}

export function fillOptions(list, values, textOf = String) {
  const options = values.map((value) => new Option(textOf(value), value));
  return fill(list, options);
}

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "use")).setAttribute("href", `${ICONS}#${name}`);
  return svg;
}

export function iconButton(name, label, onclick, key) {
  const attributes = { "aria-label": label, title: label, "data-key": key, onclick };
  return el("button.button.quiet.square.small", attributes, icon(name));
}

/** Like `fill`, but the keyboard stays on the control with the same `data-key`. */
export function refill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(element, children);
  if (key) $(`[data-key="${CSS.escape(key)}"]`, element)?.focus({ preventScroll: true });
}

/** Make these the children, and leave alone those already in place, with their focus and selection. */
export function arrange(element, children) {
  const wanted = new Set(children);
  for (const child of [...element.childNodes]) if (!wanted.has(child)) child.remove();
  let next = element.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else element.insertBefore(child, next);
  }
}

/** A function that runs `draw` before the next frame, however often it is called until then. */
export function oncePerFrame(draw) {
  let due = false;
  return () => {
    if (due) return;
    due = true;
    requestAnimationFrame(() => {
      due = false;
      draw();
    });
  };
}

/** Keep a scroller at its end as either changes size, unless the reader has scrolled away. */
export function followEnd(scroller, content) {
  let following = true;
  let top = 0;
  const toEnd = () => {
    following = true;
    scroller.scrollTop = scroller.scrollHeight;
  };
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40) following = true;
    else if (scroller.scrollTop < top) following = false;
    top = scroller.scrollTop;
  });
  const sizes = new ResizeObserver(() => following && toEnd());
  sizes.observe(content);
  sizes.observe(scroller);
  return toEnd;
}
