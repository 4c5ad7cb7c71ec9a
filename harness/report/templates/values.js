// Values as trees that fold. Users' text enters the page only as text nodes.

const SHORT_TEXT = 120;
const FIRST_PARTS = 12;
const MORE_PARTS = 100;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(label, onClick) {
  const made = element("button", "", label);
  made.addEventListener("click", onClick);
  return made;
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

// Its body is made when it is first opened.
function fold(summary, body, isOpen) {
  const made = element("details", "", element("summary", "", ...summary));
  const fill = () => made.children.length === 1 && made.append(body());
  made.addEventListener("toggle", fill);
  made.open = isOpen;
  if (isOpen) fill();
  return made;
}

class Values {
  constructor(packed) {
    this.packed = packed;
  }

  // `marked` holds the keys from here to a difference, or null.
  tree(label, packedValue, { levels = 0, marked = null } = {}) {
    const value = this.packed.open(packedValue);
    const key = label === null ? [] : [element("span", "key", `${label}`), " "];
    const isTheDifference = marked?.length === 0;
    const parts = partsOf(value);
    let made;
    if (typeof value === "string" && value.length > SHORT_TEXT) {
      made = fold([...key, ...this.#summary(value)], () => element("pre", "", value), false);
    } else if (parts.length || marked?.length) {
      const inner = () => this.parts(value, { levels: levels - 1, marked });
      made = fold([...key, ...this.#summary(value)], inner, levels > 0 || marked !== null);
    } else {
      made = element("div", "", ...key, element("span", typeof value === "string" ? "text" : "", spelled(value)));
    }
    made.classList.add("value");
    made.classList.toggle("differs", isTheDifference);
    return made;
  }

  // The parts of a list or a Map. Of a long list, the end shows first: that is where a conversation grows.
  parts(value, { levels, marked }) {
    const parts = partsOf(value);
    const at = parts.findIndex(([key]) => key === marked?.[0]);
    const one = ([key, part], position) => this.tree(key, part, { levels, marked: position === at ? marked.slice(1) : null });
    const range = (start, stop) => parts.slice(start, stop).map((part, offset) => one(part, start + offset));
    const gap = (start, stop, fromEnd) => {
      if (start >= stop) return [];
      const cut = fromEnd ? Math.max(start, stop - MORE_PARTS) : Math.min(stop, start + MORE_PARTS);
      const more = button(`${stop - start} ${fromEnd ? "earlier" : "more"}…`, () => {
        const [before, after] = fromEnd
          ? [gap(start, cut, true), range(cut, stop)]
          : [range(start, cut), gap(cut, stop, false)];
        const holder = more.parentElement;
        more.replaceWith(...before, ...after);
        holder.querySelector(":scope > button, summary")?.focus({ preventScroll: true });
      });
      return [more];
    };
    const isList = Array.isArray(value);
    const size = isList ? FIRST_PARTS : MORE_PARTS;
    const wanted = at >= 0 ? at - size / 2 : isList ? parts.length : 0;
    const start = Math.max(0, Math.min(wanted, parts.length - size));
    const made = element("div", "parts", ...gap(0, start, true), ...range(start, start + size));
    made.append(...gap(start + size, parts.length, false));
    if (marked?.length && at < 0) {
      made.append(element("div", "value differs", element("span", "key", `${marked[0]}`), " (missing)"));
    }
    return made;
  }

  #summary(value) {
    if (typeof value === "string") return [element("span", "text", spelled(value.slice(0, SHORT_TEXT))), " ", this.#extent(value)];
    if (Array.isArray(value)) return [element("span", "kind", counted(value.length, "item"))];
    const content = this.packed.open(value.get("content"));
    const hint = typeof content === "string" && content ? [" ", element("span", "text", spelled(content.slice(0, SHORT_TEXT)))] : [];
    return [element("span", "kind", className(value) ?? counted(value.size, "key")), ...hint];
  }

  #extent(text) {
    return element("span", "kind", counted(Array.from(text).length, "character"));
  }
}

function partsOf(value) {
  if (Array.isArray(value)) return Array.from(value.entries());
  if (!(value instanceof Map) || value.get("$") === "number") return [];
  return Array.from(value).filter(([key]) => key !== "$");
}

function className(value) {
  return value.get("$")?.replace(/^[^:]*:/, "");
}

function spelled(value) {
  if (typeof value === "string") return `"${value}"`;
  if (Array.isArray(value)) return "[]";
  if (value instanceof Map) return value.get("$") === "number" ? value.get("value") : (className(value) ?? "{}");
  return { null: "None", true: "True", false: "False" }[value] ?? `${value}`;
}
