// Reads what harness/values/packing.py writes. A value is built only when it is looked at.

class Packed {
  #kept = new Map();
  #built = new WeakMap();

  constructor(root) {
    for (const pending = [root]; pending.length; ) {
      const node = pending.pop();
      if (node === null || typeof node !== "object") continue;
      if (node.$ === "keep") this.#kept.set(node.as, node.value);
      for (const part of Object.values(node)) pending.push(part);
    }
  }

  // One level of a value: a scalar, an Array or a Map. Its parts are still packed.
  open(packed) {
    let node = this.#followed(packed);
    if (node === null || typeof node !== "object" || Array.isArray(node)) return node;
    if (node.$ !== "splice") return asMap(Object.entries(node));
    // A conversation is a chain of as many splices as it has steps, too long for recursion.
    const chain = [];
    for (; node.$ === "splice" && !this.#built.has(node); node = this.#followed(this.#kept.get(node.of))) {
      chain.push(node);
    }
    let { items, close } = this.#built.get(node) ?? asItems(node);
    for (const splice of chain.toReversed()) {
      const old = items;
      items = [];
      for (const part of splice.parts) {
        items = items.concat(Array.isArray(part) ? old.slice(...part) : asItems(part.new).items);
      }
    }
    if (chain.length) this.#built.set(chain[0], { items, close });
    return close(items);
  }

  // All levels. For the small values that describe a row.
  whole(packed) {
    const value = this.open(packed);
    return Array.isArray(value) ? value.map((item) => this.whole(item)) : value;
  }

  #followed(node) {
    return node?.$ === "keep" || node?.$ === "same" ? this.#kept.get(node.as) : node;
  }
}

// A splice counts a text in code points, as Python does.
function asItems(value) {
  if (typeof value === "string") return { items: Array.from(value), close: (items) => items.join("") };
  if (Array.isArray(value)) return { items: value, close: (items) => items };
  return { items: Object.entries(value), close: asMap };
}

// A key that starts with a digit or a space was given a space, to keep its place.
function asMap(entries) {
  return new Map(entries.map(([key, part]) => [key.replace(/^ /, ""), part]));
}
