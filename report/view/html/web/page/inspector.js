// One function: its callers, its callees and its annotated source, in the chosen samples.

const NEIGHBOUR_LIMIT = 100;
const SOURCE_CONTEXT = 6;

/** @typedef {{self: number, total: number}} Hits */

/** Sums the samples of keys, each once in a stack. */
class Tally {
  constructor() {
    /** @type {Map<number, Hits & {lastStack: number}>} */
    this.entries = new Map();
  }

  /**
   * @param {number} key
   * @param {number} stack
   * @param {number} weight
   */
  add(key, stack, weight) {
    let entry = this.entries.get(key);
    if (!entry) this.entries.set(key, (entry = { self: 0, total: 0, lastStack: -1 }));
    if (entry.lastStack !== stack) entry.total += weight;
    entry.lastStack = stack;
    return entry;
  }

  largestFirst() {
    return [...this.entries].sort((a, b) => b[1].total - a[1].total);
  }
}

/** @param {Choice} choice */
function sumAround({ profile, stacks, weights, func }) {
  const { stackStart, stackFrames, stackFunctions } = profile;
  const callers = new Tally(),
    callees = new Tally(),
    frames = new Tally();
  let self = 0,
    total = 0;
  for (const stack of stacks) {
    const start = stackStart[stack],
      last = stackStart[stack + 1] - 1,
      weight = weights[stack];
    let present = false;
    for (let at = start; at <= last; at++) {
      if (stackFunctions[at] !== func) continue;
      present = true;
      const hits = frames.add(stackFrames[at], stack, weight);
      if (at > start) callers.add(stackFunctions[at - 1], stack, weight);
      if (at < last) callees.add(stackFunctions[at + 1], stack, weight);
      else hits.self += weight;
    }
    if (present) total += weight;
    if (stackFunctions[last] === func) self += weight;
  }
  return { callers, callees, frames, self, total };
}

/**
 * @param {Choice} choice
 * @param {string} id
 * @param {Tally} tally
 * @param {number} whole
 */
function showNeighbours(choice, id, tally, whole) {
  const rows = tally
    .largestFirst()
    .slice(0, NEIGHBOUR_LIMIT)
    .map(([func, { total }]) => {
      const { name } = choice.profile.functions[func];
      const row = element("tr", "", shareCell(total, whole), element("td", "name", name));
      row.title = name;
      return actionable(row, () => choice.inspect(func));
    });
  replaceKeepingFocus(byId(id), [
    rows.length
      ? element("table", "", element("tbody", "", ...rows))
      : element("p", "hint", "none"),
  ]);
}

/**
 * A long line wraps under its own indentation.
 * @param {string} text
 */
function codeElement(text) {
  const code = element("code", "", text);
  const indentation = text.slice(0, text.length - text.trimStart().length).replace(/\t/g, "    ");
  code.style.setProperty("--hang", `${Math.min(indentation.length + 4, 24)}ch`);
  return code;
}

/**
 * @param {SourceFile} file
 * @param {Map<number, Hits>} hitsByLine
 * @param {number} whole
 */
function sourceListing(file, hitsByLine, whole) {
  const texts = new Map(file.lines),
    shown = new Set(hitsByLine.keys());
  for (const hit of hitsByLine.keys())
    for (let line = hit - SOURCE_CONTEXT; line <= hit + SOURCE_CONTEXT; line++)
      if (texts.has(line)) shown.add(line);
  const rows = [...shown]
    .sort((a, b) => a - b)
    .map((line, index) => {
      const hits = hitsByLine.get(line);
      const row = element(
        "div",
        index && !shown.has(line - 1) ? "line after-gap" : "line",
        element("span", "hits", hits ? formatCount(hits.total) : ""),
        element("span", "line-number", `${line}`),
        codeElement(texts.get(line) ?? ""),
      );
      if (!hits) return row;
      row.style.setProperty("--heat", `${0.08 + (0.42 * hits.total) / whole}`);
      row.title = `${formatCount(hits.self)} on this line, ${formatCount(hits.total - hits.self)} in what it calls`;
      return row;
    });
  const listing = element("div", "listing");
  listing.tabIndex = 0;
  for (const row of rows) listing.append(row);
  const note = file.note ? [element("p", "hint", file.note)] : [];
  return [element("p", "path", file.path), ...note, listing];
}

/**
 * @param {Profile} profile
 * @param {Tally} frames
 * @param {number} whole
 */
function showSource(profile, frames, whole) {
  /** @type {Map<number, Map<number, Hits>>} */
  const files = new Map();
  for (const [frame, hits] of frames.largestFirst()) {
    const file = profile.frames[frame * FRAME.SIZE + FRAME.FILE];
    if (file < 0) continue;
    files.set(
      file,
      (files.get(file) ?? new Map()).set(profile.frames[frame * FRAME.SIZE + FRAME.LINE], hits),
    );
  }
  const listings = [...files].flatMap(([file, lines]) =>
    sourceListing(profile.files[file], lines, whole),
  );
  const why = whole ? "No debug information gives its lines." : "Not in this selection.";
  byId("source").replaceChildren(...(listings.length ? listings : [element("p", "hint", why)]));
  scrollToHottestLines();
}

function scrollToHottestLines() {
  for (const listing of byId("source").querySelectorAll(".listing")) {
    /** @param {HTMLElement} row */
    const heat = (row) => +row.style.getPropertyValue("--heat");
    const hottest = [...listing.querySelectorAll("div")].reduce((a, b) =>
      heat(b) > heat(a) ? b : a,
    );
    listing.scrollTop = hottest.offsetTop - listing.clientHeight / 2;
  }
}

/**
 * The innermost function that is known to be the program's or has source text in the page, or else
 * the innermost.
 * @param {Profile} profile
 * @param {number} stack
 */
function ownFunction({ stackStart, stackFrames, stackFunctions, frames, files, functions }, stack) {
  const last = stackStart[stack + 1] - 1;
  for (let at = last; at >= stackStart[stack]; at--) {
    const file = files[frames[stackFrames[at] * FRAME.SIZE + FRAME.FILE]];
    if (functions[stackFunctions[at]].own || file?.lines.length) return stackFunctions[at];
  }
  return stackFunctions[last];
}

/**
 * Where the first thread of a node of the wait graph was last seen, or -1.
 * @param {Profile} profile
 * @param {WaitNode | undefined} node
 */
function waitingFunction(profile, node) {
  const runs = profile.threads[node?.threads[0] ?? -1]?.runs;
  return runs?.length ? ownFunction(profile, runs[runs.length - RUN.SIZE + RUN.STACK]) : -1;
}

/**
 * The function to open with: where a hang is, or else where threads ran the most, or waited.
 * @param {Choice} choice
 */
function mostTellingFunction({ profile, stacks, weights, runningWeights, running }) {
  const suspects = profile.verdict?.alarming ? profile.verdict.nodes : [];
  const stuck = waitingFunction(
    profile,
    suspects.find((node) => node.kind === "culprit" && node.threads.length) ?? suspects[0],
  );
  if (stuck >= 0) return stuck;
  const sums = new Float64Array(profile.functions.length);
  for (const stack of stacks)
    sums[ownFunction(profile, stack)] += (running ? runningWeights : weights)[stack];
  return sums.reduce((best, sum, func) => (sum > (sums[best] ?? 0) ? func : best), -1);
}

/**
 * Beside the panels if there is room, which layout.css decides by the same width. Otherwise it
 * covers some of them, and so waits until it is asked for.
 * @param {Choice} choice
 */
function connectInspectorControls(choice) {
  const inspector = byId("inspector"),
    toggle = byId("toggle-inspector"),
    narrow = matchMedia("(max-width: 1200px)");
  const place = () => {
    const open = choice.inspector === "auto" ? !narrow.matches : choice.inspector === "open";
    const hidden = !open || choice.func < 0;
    setPressed(toggle, !hidden);
    if (hidden === inspector.hidden) return;
    inspector.hidden = hidden;
    document.body.classList.toggle("inspecting", !hidden);
    choice.announce(["layout"]);
    scrollToHottestLines();
  };
  const close = () => {
    choice.set({ inspector: "closed" });
    toggle.focus({ preventScroll: true });
  };
  choice.on(["inspector"], place);
  narrow.onchange = place;
  toggle.onclick = () => choice.set({ inspector: inspector.hidden ? "open" : "closed" });
  byId("close-inspector").onclick = close;
  inspector.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    close();
  };
}

/** @param {Choice} choice */
function showInspector(choice) {
  connectInspectorControls(choice);
  choice.on(["samples", "function"], () => {
    if (choice.func < 0) return;
    const { name, module } = choice.profile.functions[choice.func];
    const { callers, callees, frames, self, total } = sumAround(choice);
    byId("inspected").textContent = name;
    const shares = [
      `total ${formatPercent(total, choice.total)}`,
      `self ${formatPercent(self, choice.total)}`,
    ];
    byId("inspected-facts").textContent = [module, ...shares].filter(Boolean).join(" · ");
    showNeighbours(choice, "callers", callers, total);
    showNeighbours(choice, "callees", callees, total);
    showSource(choice.profile, frames, total);
  });
}
