// The picture of the graph, marked for one scenario. It is one stop for Tab, and the arrow keys move within it.

class Graph {
  constructor(onChosen) {
    this.canvas = document.querySelector(".canvas");
    this.canvas.addEventListener("click", ({ target }) => {
      if (target.closest(".node")) onChosen(target.closest(".node").dataset.node);
    });
    this.canvas.addEventListener("keydown", (event) => {
      const [nodes, node] = [this.#drawn(".node"), event.target.closest(".node")];
      const by = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, Enter: 0, " ": 0 }[event.key];
      if (!node || by === undefined) return;
      event.preventDefault();
      if (by) this.#stopAt(nodes[nodes.indexOf(node) + by] ?? node).focus();
      else onChosen(node.dataset.node);
    });
  }

  load(index, facts) {
    for (const figure of this.canvas.querySelectorAll("figure")) {
      figure.hidden = !figure.dataset.scenarios.split(" ").includes(`${index}`);
    }
    this.statuses = new Map(facts.nodes);
    const taken = new Set(facts.taken.map((edge) => JSON.stringify(edge)));
    for (const edge of this.#drawn(".edge")) {
      edge.classList.toggle("unused", !taken.has(JSON.stringify([edge.dataset.source, edge.dataset.target])));
    }
  }

  statusOf(name) {
    return this.statuses.get(name) ?? "never run";
  }

  // A node is marked for the worst of its visits, and the chosen one for the visit that is shown.
  point(name, status) {
    const nodes = this.#drawn(".node");
    for (const node of nodes) {
      const isChosen = node.classList.toggle("chosen", node.dataset.node === name);
      node.dataset.status = isChosen ? status : this.statusOf(node.dataset.node);
      node.querySelector("title").textContent = `${node.dataset.node}: ${node.dataset.status}`;
      node.querySelector("use").setAttribute("href", `#mark-${node.dataset.status.replace(" ", "-")}`);
      if (isChosen) reveal(node, this.canvas);
    }
    if (nodes.length) this.#stopAt(nodes.find((node) => node.dataset.node === name) ?? nodes[0]);
    for (const item of document.querySelectorAll("#explorer .legend li")) {
      item.hidden = !this.#drawn(item.dataset.status ? `[data-status="${item.dataset.status}"]` : ".untaken").length;
    }
  }

  #stopAt(chosen) {
    for (const node of this.#drawn(".node")) node.tabIndex = node === chosen ? 0 : -1;
    return chosen;
  }

  #drawn(selector) {
    return Array.from(this.canvas.querySelectorAll(`figure:not([hidden]) ${selector}`));
  }
}

// Unlike scrollIntoView, this leaves the page itself where it is.
function reveal(item, pane) {
  const [inner, outer] = [item.getBoundingClientRect(), pane.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) pane.scrollTop += inner.top - outer.top - outer.height / 3;
  if (inner.left < outer.left || inner.right > outer.right) pane.scrollLeft += inner.left - outer.left - 16;
}
