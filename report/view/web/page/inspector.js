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
  byId(id).replaceChildren(
    rows.length
      ? element("table", "", element("tbody", "", ...rows))
      : element("p", "hint", "none"),
  );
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
        element("code", "", texts.get(line) ?? ""),
      );
      if (!hits) return row;
      row.style.setProperty("--heat", `${0.08 + (0.42 * hits.total) / whole}`);
      row.title = `${formatCount(hits.self)} on this line, ${formatCount(hits.total - hits.self)} in what it calls`;
      return row;
    });
  const listing = element("div", "listing");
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
 * The function to open with: the innermost with source text in the heaviest stack, running if any is.
 * @param {Choice} choice
 */
function mostTellingFunction({ profile, stacks, weights, runningWeights, running }) {
  const { stackStart, stackFrames, stackFunctions, frames, files } = profile;
  const sums = new Float64Array(profile.functions.length);
  for (const stack of stacks) {
    const last = stackStart[stack + 1] - 1;
    let at = last;
    while (
      at >= stackStart[stack] &&
      !files[frames[stackFrames[at] * FRAME.SIZE + FRAME.FILE]]?.lines.length
    )
      at--;
    sums[stackFunctions[at < stackStart[stack] ? last : at]] += (
      running ? runningWeights : weights
    )[stack];
  }
  return sums.reduce((best, sum, func) => (sum > sums[best] ? func : best), 0);
}

/** @param {Choice} choice */
function showInspector(choice) {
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
