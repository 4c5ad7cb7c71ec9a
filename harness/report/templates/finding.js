// Why a scenario has no parity: its cause, and every change with the words that differ marked.

const AROUND = 80; // characters that stay at each end of a stretch that is cut
const LONGEST_MARK = 1000;
const FIRST_CHANGES = 5;

function findingOf({ finding, sides }) {
  const made = element("div", "finding", element("strong", "", finding.cause));
  if (finding.crash) made.append(element("p", "crash code", finding.crash));
  const changes = (some) => some.map(([path, pieces]) => change(path, pieces, sides));
  const later = finding.changes.slice(FIRST_CHANGES);
  made.append(...changes(finding.changes.slice(0, FIRST_CHANGES)));
  if (later.length) made.append(fold([counted(later.length, "more change")], () => element("div", "", ...changes(later)), false));
  if (finding.leftOut) made.append(element("p", "", `The page has no room for ${counted(finding.leftOut, "more change")}.`));
  if (finding.hints.length) made.append(element("pre", "", finding.hints.join("\n")));
  return made;
}

function change(path, pieces, sides) {
  const cut = pieces.map(([kind, text], at) => [kind, shortened(kind, text, at === 0, at === pieces.length - 1)]);
  const both = element("div", "sides");
  const draw = (shown) => both.replaceChildren(side(sides[0], shown, "added"), side(sides[1], shown, "removed"));
  const made = element("div", "change", element("code", "path", path), both);
  draw(cut);
  if (cut.some(([, text], at) => text !== pieces[at][1])) {
    const toggle = button("Show whole", () => {
      const isWhole = made.classList.toggle("whole");
      toggle.textContent = isWhole ? "Show less" : "Show whole";
      draw(isWhole ? pieces : cut);
    });
    both.before(" ", toggle);
  }
  return made;
}

function side(name, pieces, otherKind) {
  const tags = { same: "span", removed: "del", added: "ins" };
  const own = pieces.filter(([kind]) => kind !== otherKind).map(([kind, text]) => element(tags[kind], "", text));
  return element("div", "", element("h5", "", name), element("div", "marked", ...(own.length ? own : ["(nothing)"])));
}

function shortened(kind, text, isFirst, isLast) {
  const letters = Array.from(text);
  const [head, tail] = kind === "same" ? [isFirst ? 0 : AROUND, isLast ? 0 : AROUND] : [LONGEST_MARK / 2, LONGEST_MARK / 2];
  if (letters.length <= head + tail + AROUND / 2) return text;
  return `${letters.slice(0, head).join("")}…${letters.slice(letters.length - tail).join("")}`;
}
