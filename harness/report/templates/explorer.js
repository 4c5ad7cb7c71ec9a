// The graph, the list of steps and the chosen step, kept in line with each other.

const ROWS_A_PAGE = 200;
const PART_TITLES = {
  error: "Raised",
  asks: "Paused to ask",
  writes: "Wrote",
  input: "Read (its whole input)",
  store: "Stored",
  emits: "Emitted",
  result: "Returned",
  state: "State after the step",
  next: "Ran next",
};

function icon(status) {
  const made = document.querySelector(`.legend [data-status="${status}"] svg`).cloneNode(true);
  made.dataset.status = status;
  return made;
}

function badge(status) {
  const made = element("span", "badge", status);
  made.dataset.status = status;
  return made;
}

function nodeName(row) {
  return row.node.replace(/(^| > )__start__$/, "$1START").replace(/^__end__$/, "END");
}

class Explorer {
  constructor() {
    const ids = ["scenario", "only-this", "position", "scope", "rows", "detail"];
    [this.chooser, this.onlyThis, this.slider, this.scope, this.list, this.detail] = ids.map((id) =>
      document.getElementById(id),
    );
    this.sources = document.querySelectorAll('script[type="application/json"]');
    this.chooser.addEventListener("change", () => this.load(this.chooser.selectedIndex));
    this.onlyThis.addEventListener("change", () => this.markGraph());
    this.slider.addEventListener("input", () => this.choose(this.slider.valueAsNumber));
    this.list.addEventListener("click", ({ target }) => {
      if (target.closest("li")) this.choose(Number(target.closest("li").dataset.row));
    });
    this.list.addEventListener("keydown", (event) => {
      const far = this.rows.length;
      const by = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20, Home: -far, End: far }[event.key];
      if (!by || !far) return;
      event.preventDefault();
      this.choose(Math.max(0, Math.min(far - 1, this.position + by)));
    });
    for (const type of ["click", "keydown"]) {
      document.querySelector(".canvas").addEventListener(type, (event) => {
        const node = event.target.closest(".node");
        if (!node || (type === "keydown" && !["Enter", " "].includes(event.key))) return;
        event.preventDefault();
        this.chooseNode(node.dataset);
      });
    }
    this.load(0);
  }

  load(index) {
    const [facts, timeline] = JSON.parse(this.sources[index].textContent);
    const packed = new Packed(timeline);
    Object.assign(this, { facts, packed, values: new Values(packed), page: null, position: -1 });
    this.statuses = new Map(facts.nodes);
    this.rows = (timeline ? packed.open(timeline.rows) : []).map((packedRow) => {
      const row = Object.fromEntries(packed.open(packedRow));
      return { ...row, node: packed.open(row.node) };
    });
    this.chooser.selectedIndex = index;
    this.slider.max = Math.max(this.rows.length - 1, 0);
    for (const figure of document.querySelectorAll("figure")) {
      figure.hidden = !figure.dataset.scenarios.split(" ").includes(`${index}`);
    }
    this.markGraph();
    if (this.rows.length) return this.choose(this.#opening());
    this.list.replaceChildren();
    this.#explain(
      facts.nodes.length
        ? "The page had no room for this scenario's steps. A report on fewer scenarios shows them."
        : "This scenario gave no verdict, so it has no steps to show.",
    );
  }

  // The divergence, or else where the comparison stopped, or else the first node.
  #opening() {
    const choices = [
      this.rows.findIndex((row) => row.marked && this.packed.whole(row.marked).length),
      this.rows.findIndex((row) => row.marked),
      this.facts.finding ? this.rows.findIndex((row) => row.status !== "matched") : -1,
      Math.min(1, this.rows.length - 1),
    ];
    return choices.find((position) => position >= 0);
  }

  markGraph() {
    const isOnlyThis = this.onlyThis.checked;
    this.scope.textContent = isOnlyThis ? "This scenario:" : "All scenarios:";
    const taken = new Set(this.facts.taken.map((edge) => JSON.stringify(edge)));
    for (const node of this.#drawn(".node")) {
      const status = isOnlyThis ? (this.statuses.get(node.dataset.node) ?? "never run") : node.dataset.overall;
      node.dataset.status = status;
      node.querySelector("title").textContent = `${node.dataset.node}: ${status}`;
      node.querySelector("use").setAttribute("href", `#mark-${status.replace(" ", "-")}`);
    }
    for (const edge of this.#drawn(".edge")) {
      const { source, target, overall } = edge.dataset;
      const isTaken = isOnlyThis ? taken.has(JSON.stringify([source, target])) : overall === "true";
      edge.classList.toggle("untaken", !isTaken);
    }
  }

  // Shows what the node's mark stands for, in another scenario if need be. Choosing it again moves on.
  chooseNode({ node, status, scenario }) {
    if (scenario && (this.statuses.get(node) ?? "never run") !== status) {
      this.load(Number(scenario));
      this.position = -1;
    }
    const visits = this.#visits(node);
    if (!visits.length) {
      if (this.rows.length) this.#explain(`${node} did not run in ${this.onlyThis.checked ? "this" : "any"} scenario.`);
      return this.#point(node);
    }
    const isAgain = this.rows[this.position]?.node === node;
    const wanted = (at) => (isAgain ? at > this.position : this.rows[at].status === "diverged");
    this.choose(visits.find(wanted) ?? visits[0]);
    this.detail.scrollIntoView({ block: "nearest" });
  }

  choose(position) {
    const row = this.rows[position];
    const page = Math.floor(position / ROWS_A_PAGE);
    if (page !== this.page) this.#fillList(page);
    Object.assign(this, { position, page });
    this.slider.value = position;
    const item = document.getElementById(`row-${position}`);
    this.list.querySelector('[aria-selected="true"]')?.setAttribute("aria-selected", "false");
    item.setAttribute("aria-selected", "true");
    this.list.setAttribute("aria-activedescendant", item.id);
    reveal(item, this.list);
    this.#point(row.node);
    this.detail.replaceChildren(...this.#heading(row), ...this.#finding(row), this.#parts(row));
    this.detail.scrollTop = 0;
  }

  // One row more at each end, so that a click leads on to the next page.
  #fillList(page) {
    const start = Math.max(0, page * ROWS_A_PAGE - 1);
    const items = this.rows.slice(start, (page + 1) * ROWS_A_PAGE + 1).map((row, offset) => {
      const name = nodeName(row);
      const own = element("span", "name", row.depth ? name.split(" > ").at(-1) : name);
      const item = element("li", "", element("span", "number", `${row.step ?? ""}`), icon(row.status), own);
      Object.assign(item, { id: `row-${start + offset}`, role: "option", title: `${name}: ${row.status}` });
      item.setAttribute("aria-label", `${row.step ?? ""} ${item.title}`);
      item.dataset.row = start + offset;
      item.style.setProperty("--depth", row.depth);
      item.classList.toggle("new-run", row.run > this.rows[start + offset - 1]?.run);
      return item;
    });
    this.list.replaceChildren(...items);
  }

  #heading(row) {
    const heading = element("h3", "", element("span", "code", nodeName(row)), badge(row.status));
    const visits = this.#visits(row.node);
    const nth = visits.indexOf(this.position);
    const where = row.step === undefined ? "What the target gave back" : `Step ${row.step}`;
    const facts = element("p", "", where + (row.run ? ` of run ${row.run + 1}` : ""));
    if (visits.length > 1) {
      facts.append(`, visit ${nth + 1} of ${visits.length}`);
      for (const [label, by] of [["Previous visit", -1], ["Next visit", 1]]) {
        const go = () => {
          this.choose(visits.at((nth + by) % visits.length));
          this.detail.querySelectorAll("p > button")[by < 0 ? 0 : 1].focus();
        };
        facts.append(" ", button(label, go));
      }
    }
    const calls = this.packed.whole(row.calls);
    return [heading, facts, ...(calls.length ? [element("p", "calls", `Recorded: ${calls.join("; ")}`)] : [])];
  }

  #finding(row) {
    const found = this.facts.finding;
    const hasOwnRow = this.rows.some((one) => one.status === "diverged");
    const isElsewhere = row && (hasOwnRow ? row.status !== "diverged" : row.status === "matched");
    if (!found || isElsewhere) return [];
    const made = element("div", "finding", element("strong", "", found.summary));
    if (found.path !== null) {
      const side = (name, value) => element("div", "", element("h5", "", name), element("code", "", value ?? ""));
      made.append(" ", element("code", "path", found.path));
      made.append(element("div", "sides", side(found.expected_from, found.expected), side(found.actual_from, found.actual)));
    }
    return [made];
  }

  #parts(row) {
    const expected = this.packed.open(row.parts);
    const actual = row.candidate && this.packed.open(row.candidate);
    const [markedPart, ...markedKeys] = row.marked ? this.packed.whole(row.marked) : [];
    const made = element("div", "");
    if (actual?.size === 0) made.append(element("p", "", "The candidate did not run this node here."));
    const names = Object.keys(PART_TITLES).filter((name) => expected.has(name) || actual?.has(name));
    for (const name of names.sort((a, b) => (b === markedPart) - (a === markedPart))) {
      const marked = name === markedPart ? markedKeys : null;
      const side = (parts, others) => this.#side(name, parts, marked, this.packed.open(others?.get(name)));
      const column = (title, parts, others) => element("div", "", element("h5", "", title), side(parts, others));
      const body = () =>
        actual?.size
          ? element("div", "sides", column(this.facts.against, expected, actual), column("candidate", actual, expected))
          : side(expected, actual);
      const part = fold([PART_TITLES[name]], body, marked !== null || !["state", "next"].includes(name));
      part.className = "part";
      part.dataset.part = name;
      made.append(part);
    }
    if (actual?.size) made.append(element("p", "", "Only the first difference is marked. Generated ids need not be equal."));
    return made;
  }

  #side(name, parts, marked, other) {
    const value = this.packed.open(parts.get(name));
    const isWhole = marked?.length === 0;
    if (value === undefined) return element("div", isWhole ? "value differs" : "value", "(nothing)");
    if (isWhole || !(marked || partsOf(value).length)) {
      return this.values.tree(null, parts.get(name), { levels: 1, marked, other });
    }
    return this.values.parts(value, { levels: name === "writes" && !marked ? 1 : 0, marked, other });
  }

  #explain(sentence) {
    this.position = -1;
    this.detail.replaceChildren(...(this.rows.length ? [] : this.#finding(null)), element("p", "", sentence));
  }

  #visits(node) {
    return this.rows.flatMap((row, position) => (row.node === node ? [position] : []));
  }

  #point(name) {
    for (const node of this.#drawn(".node")) {
      if (node.classList.toggle("chosen", node.dataset.node === name)) reveal(node, node.closest(".canvas"));
    }
  }

  #drawn(selector) {
    return document.querySelectorAll(`figure:not([hidden]) ${selector}`);
  }
}

// Unlike scrollIntoView, this leaves the page itself where it is.
function reveal(item, pane) {
  const [inner, outer] = [item.getBoundingClientRect(), pane.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) pane.scrollTop += inner.top - outer.top - outer.height / 3;
  if (inner.left < outer.left || inner.right > outer.right) pane.scrollLeft += inner.left - outer.left - 16;
}

if (document.getElementById("explorer")) new Explorer();
