// The graph, the list of steps and the chosen step, kept in line with each other. All are of one scenario.

const ROWS_A_PAGE = 200;
const PART_TITLES = {
  error: "Raised",
  asks: "Paused to ask",
  writes: "Wrote",
  input: "Its input",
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
  // `remember` is told of each place that the reader moves to.
  constructor(remember) {
    const ids = ["scenario", "chosen", "position", "count", "rows", "detail", "about"];
    [this.chooser, this.title, this.slider, this.count, this.list, this.detail, this.about] = ids.map((id) =>
      document.getElementById(id),
    );
    this.sources = document.querySelectorAll("script[data-steps]");
    this.keys = Array.from(this.chooser.options, (option) => option.value);
    this.opening = this.chooser.selectedIndex;
    this.remember = (isStepping) => remember(this.#place(), isStepping);
    this.graph = new Graph((node) => {
      this.#chooseNode(node, this.rows[this.position]?.node === node);
      this.remember();
      this.revealDetail();
    });
    this.chooser.addEventListener("change", () => {
      this.show({ scenario: this.chooser.value });
      this.remember();
    });
    this.slider.addEventListener("input", () => this.#moveTo(this.slider.valueAsNumber, true));
    this.list.addEventListener("click", ({ target }) => {
      if (!target.closest("li")) return;
      this.#moveTo(Number(target.closest("li").dataset.row));
      this.revealDetail();
    });
    // By itself a slider goes back on Down.
    for (const control of [this.list, this.slider]) {
      control.addEventListener("keydown", (event) => {
        const far = this.rows.length;
        const by = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20, Home: -far, End: far }[event.key];
        if (!by || !far || event.altKey) return;
        event.preventDefault();
        this.#moveTo(Math.max(0, Math.min(far - 1, this.position + by)), true);
      });
    }
  }

  // An address from another report may name a scenario or a step that this one lacks.
  show({ scenario, step, node }) {
    const index = this.keys.indexOf(scenario);
    this.#load(index < 0 ? this.opening : index);
    if (index >= 0 && /^\d+$/.test(step) && step < this.rows.length) this.#choose(Number(step));
    else if (index >= 0 && node && this.rows.length) this.#chooseNode(node, false);
    else this.#open();
    if (scenario && index < 0) this.detail.prepend(element("p", "crash", `This report has no scenario ${scenario}.`));
  }

  // On a narrow screen the details lie below the graph and the list.
  revealDetail() {
    if (this.detail.getBoundingClientRect().top > innerHeight * 0.6) this.detail.scrollIntoView({ block: "center" });
    if (this.detail.getBoundingClientRect().top < 0) this.detail.scrollIntoView();
  }

  #place() {
    const within = this.position >= 0 ? { step: this.position } : this.node ? { node: this.node } : {};
    return { scenario: this.facts.key, ...within };
  }

  #load(index) {
    this.chooser.selectedIndex = index;
    if (index === this.index) return;
    const [facts, timeline] = JSON.parse(this.sources[index].textContent);
    const packed = new Packed(timeline);
    Object.assign(this, { index, facts, packed, values: new Values(packed), reads: new Map(facts.reads) });
    this.rows = (timeline ? packed.open(timeline.rows) : []).map((packedRow) => {
      const row = Object.fromEntries(packed.open(packedRow));
      return { ...row, node: packed.open(row.node) };
    });
    this.slider.max = Math.max(this.rows.length - 1, 0);
    this.title.replaceChildren(element("span", "code", facts.key), " ", badge(facts.status));
    this.about.innerHTML = this.sources[index].nextElementSibling.textContent; // inert, escaped HTML
    document.getElementById("panes").classList.toggle("no-steps", !facts.nodes.length && !this.rows.length);
    this.graph.load(index, facts);
    this.#fillList(0);
  }

  // At the divergence, or else where the comparison stopped, or else at the first node.
  #open() {
    if (!this.rows.length) {
      const why = this.facts.nodes.length
        ? "The page has no steps for this scenario. `agno-port report` on fewer scenarios shows them."
        : "This scenario gave no verdict, so it has no steps to show.";
      return this.#explain(null, why, this.facts.finding);
    }
    const choices = [
      this.rows.findIndex((row) => row.marked && this.packed.whole(row.marked).length),
      this.rows.findIndex((row) => row.marked),
      this.facts.finding ? this.rows.findIndex((row) => row.status !== "matched") : -1,
      this.facts.finding ? this.rows.length - 1 : Math.min(1, this.rows.length - 1),
    ];
    this.#choose(choices.find((position) => position >= 0));
  }

  // Shows the visit that the node's mark stands for. Choosing the node again moves on to its next.
  #chooseNode(node, isAgain) {
    const [visits, status] = [this.#visits(node), this.graph.statusOf(node)];
    if (!this.rows.length) return this.#open();
    if (!visits.length) {
      const isAtFault = status === "diverged";
      const why = isAtFault ? `Only ${this.facts.sides[1]} ran ${node}.` : `${node} did not run in this scenario.`;
      return this.#explain(node, why, isAtFault);
    }
    const wanted = (at) => (isAgain ? at > this.position : this.rows[at].status === status);
    this.#choose(visits.find(wanted) ?? visits[0]);
  }

  #moveTo(position, isStepping = false) {
    this.#choose(position);
    this.remember(isStepping);
  }

  #choose(position) {
    const row = this.rows[position];
    if (Math.floor(position / ROWS_A_PAGE) !== this.page) this.#fillList(Math.floor(position / ROWS_A_PAGE));
    this.#select(position, row.node, row.status);
    this.slider.value = position;
    this.detail.replaceChildren(...this.#heading(row), ...this.#finding(row), this.#parts(row));
    this.detail.scrollTop = 0;
  }

  #explain(node, sentence, withFinding) {
    this.#select(-1, node, this.graph.statusOf(node));
    const heading = node ? [element("h3", "", element("span", "code", node), badge(this.graph.statusOf(node)))] : [];
    this.detail.replaceChildren(...heading, ...(withFinding ? [findingOf(this.facts)] : []), element("p", "", sentence));
  }

  // A position of -1 leaves no step chosen.
  #select(position, node, status) {
    Object.assign(this, { position, node });
    const item = document.getElementById(`row-${position}`);
    this.list.querySelector('[aria-selected="true"]')?.setAttribute("aria-selected", "false");
    this.list.setAttribute("aria-activedescendant", item?.id ?? "");
    item?.setAttribute("aria-selected", "true");
    if (item) reveal(item, this.list);
    this.count.textContent = item ? `${position} / ${this.rows.length - 1}` : "";
    this.slider.classList.toggle("idle", !item);
    this.graph.point(node, status);
  }

  #fillList(page) {
    const [start, stop] = [page * ROWS_A_PAGE, (page + 1) * ROWS_A_PAGE];
    const items = this.rows.slice(start, stop).map((row, offset) => {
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
    const leadingOn = (count, which, position) => {
      const item = Object.assign(element("li", "more", `${counted(count, `${which} step`)}…`), { role: "option" });
      item.dataset.row = position;
      return count > 0 ? [item] : [];
    };
    this.page = page;
    this.list.replaceChildren(...leadingOn(start, "earlier", start - 1), ...items, ...leadingOn(this.rows.length - stop, "more", stop));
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
          this.#moveTo(visits.at((nth + by) % visits.length));
          this.detail.querySelectorAll("p > button")[by < 0 ? 0 : 1].focus();
        };
        facts.append(" ", button(label, go));
      }
    }
    const [calls, reads] = [this.packed.whole(row.calls), this.reads.get(row.node)];
    const notes = [
      calls.length && `Recorded: ${calls.join("; ")}`,
      reads?.length && `Reads: ${reads.join(", ")}`,
      row.status.startsWith("not ") && `This step was not compared. The values are from one side only: ${this.facts.sides[0]}.`,
    ];
    return [heading, facts, ...notes.filter(Boolean).map((note) => element("p", "calls", note))];
  }

  // A finding that has no step of its own is shown from where the comparison stopped, or else at the end.
  #finding(row) {
    const hasOwnRow = this.rows.some((one) => one.status === "diverged");
    const isHere = hasOwnRow ? row.status === "diverged" : row.status !== "matched" || row === this.rows.at(-1);
    return this.facts.finding && isHere ? [findingOf(this.facts)] : [];
  }

  #parts(row) {
    const [before, after] = this.facts.sides;
    const expected = this.packed.open(row.parts);
    const actual = row.candidate && this.packed.open(row.candidate);
    const [markedPart, ...markedKeys] = row.marked ? this.packed.whole(row.marked) : [];
    const made = element("div", "");
    if (actual?.size === 0) made.append(element("p", "", `This node did not run here on ${after}.`));
    const names = Object.keys(PART_TITLES).filter((name) => expected.has(name) || actual?.has(name));
    for (const name of names.sort((a, b) => (b === markedPart) - (a === markedPart))) {
      const marked = name === markedPart ? markedKeys : null;
      const column = (title, parts) => element("div", "", element("h5", "", title), this.#side(name, parts, marked));
      const body = () =>
        actual?.size ? element("div", "sides", column(before, expected), column(after, actual)) : this.#side(name, expected, marked);
      const part = fold([PART_TITLES[name]], body, marked !== null || !["state", "next"].includes(name));
      part.className = "part";
      part.dataset.part = name;
      made.append(part);
    }
    if (actual?.size) made.append(element("p", "", "Generated ids need not be equal."));
    return made;
  }

  #side(name, parts, marked) {
    const value = this.packed.open(parts.get(name));
    const isWhole = marked?.length === 0;
    if (value === undefined) return element("div", isWhole ? "value differs" : "value", "(nothing)");
    if (isWhole || !(marked || partsOf(value).length)) return this.values.tree(null, parts.get(name), { levels: 1, marked });
    return this.values.parts(value, { levels: name === "writes" && !marked ? 1 : 0, marked });
  }

  #visits(node) {
    return this.rows.flatMap((row, position) => (row.node === node ? [position] : []));
  }
}
