// What the reader has chosen, and the samples that this leaves. Every panel draws from here.

/**
 * @typedef {"all" | "running" | "blocked"} StateFilter
 * @typedef {"samples" | "search" | "flame" | "function" | "inspector" | "calls" | "changes" |
 *   "findings" | "sorts" | "layout" | "view"} Change "view" comes with any change of the view
 * @typedef {Pick<Choice, keyof typeof CHANGES>} View all that the reader can choose
 */

/** @type {StateFilter[]} */
const STATE_FILTERS = ["all", "running", "blocked"];
const SHORTEST_RANGE = 0.1;

/** What each part of the view changes. */
const CHANGES = /** @type {const} */ ({
  state: "samples",
  range: "samples",
  threads: "samples",
  threadText: "samples",
  searchText: "search",
  inverted: "flame",
  zoom: "flame",
  invertedZoom: "flame",
  colorsChanges: "flame",
  func: "function",
  inspector: "inspector",
  callName: "calls",
  failedOnly: "calls",
  changesOf: "changes",
  lock: "findings",
  stall: "findings",
  sorts: "sorts",
});

/** @type {(from: number, to: number) => [number, number]} */
const rangeOf = (from, to) => [Math.max(from, 0), Math.max(to, Math.max(from, 0) + SHORTEST_RANGE)];

/**
 * How many of a run's samples, which are evenly spaced, come before a time.
 * @param {number[]} runs
 * @param {number} at
 * @param {number} time
 */
function samplesBefore(runs, at, time) {
  const count = runs[at + RUN.COUNT],
    elapsed = time - runs[at];
  if (elapsed <= 0) return 0;
  return Math.min(Math.ceil((count * elapsed) / runs[at + RUN.DURATION]), count);
}

class Choice {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    /** @type {StateFilter} */
    this.state = "all";
    /** @type {[number, number] | null} */
    this.range = null;
    /** @type {Set<Thread>} empty for all */
    this.threads = new Set();
    this.threadText = "";
    /** A regular expression, or a piece of a name such as operator[]. */
    this.searchText = "";
    this.inverted = false;
    /** @type {number[]} the functions to the zoomed frame, from the outermost */
    this.zoom = [];
    /** @type {number[]} the same in the inverted graph. Each zoom narrows both graphs */
    this.invertedZoom = [];
    this.colorsChanges = profile.diff !== null;
    /** The function in the inspector, or -1. */
    this.func = -1;
    /** @type {"auto" | "open" | "closed"} auto is open if the window has room for it */
    this.inspector = "auto";
    this.callName = "";
    this.failedOnly = false;
    /** @type {"self" | "total"} */
    this.changesOf = "self";
    /** The lock and the stall whose stacks show, or -1. */
    this.lock = profile.locks?.headline ? 0 : -1;
    this.stall = -1;
    /** @type {Record<string, string>} by table, its order, if the reader chose one */
    this.sorts = {};

    /** @type {Uint8Array | null} by function: whether the search finds it */
    this.matches = null;
    /** By stack: the selected samples, and the running ones among them. */
    this.weights = new Float64Array(profile.stackStart.length - 1);
    this.runningWeights = new Float64Array(this.weights.length);
    /** @type {number[]} the stacks that have any */
    this.stacks = [];
    this.total = 0;
    this.running = 0;
    /** @type {[Change[], () => void][]} */
    this.listeners = [];
    this.countSamples();
    /** The parts of the first view that depend on the profile. */
    this.opening = {
      func: mostTellingFunction(this),
      colorsChanges: this.colorsChanges,
      lock: this.lock,
    };
  }

  /**
   * @param {Change[]} changes
   * @param {() => void} listener
   */
  on(changes, listener) {
    this.listeners.push([changes, listener]);
  }

  /** @param {Change[]} changes */
  announce(changes) {
    for (const [wanted, listener] of this.listeners)
      if (wanted.some((change) => changes.includes(change))) listener();
  }

  chosenThreads() {
    return this.threads.size ? [...this.threads] : this.profile.threads;
  }

  /** @param {Partial<View>} parts */
  set(parts) {
    Object.assign(this, parts);
    const changes = Object.keys(parts).map((key) => CHANGES[/** @type {keyof View} */ (key)]);
    if (changes.includes("samples")) this.countSamples();
    if (changes.includes("search")) this.findFunctions();
    this.announce([...changes, "view"]);
  }

  countSamples() {
    this.weights.fill(0);
    this.runningWeights.fill(0);
    this.total = this.running = 0;
    for (const thread of this.chosenThreads()) this.addRuns(thread.runs);
    this.stacks = [];
    this.weights.forEach((weight, stack) => weight && this.stacks.push(stack));
  }

  /** @param {number[]} runs */
  addRuns(runs) {
    const { range, state, profile } = this;
    for (let at = 0; at < runs.length; at += RUN.SIZE) {
      const running = profile.states[runs[at + RUN.STATE]].activity === "running";
      if (state === (running ? "blocked" : "running")) continue;
      const count = range
        ? samplesBefore(runs, at, range[1]) - samplesBefore(runs, at, range[0])
        : runs[at + RUN.COUNT];
      this.weights[runs[at + RUN.STACK]] += count;
      this.total += count;
      if (!running) continue;
      this.runningWeights[runs[at + RUN.STACK]] += count;
      this.running += count;
    }
  }

  findFunctions() {
    const finds = nameMatcher(this.searchText),
      { functions } = this.profile;
    this.matches = this.searchText ? Uint8Array.from(functions, (f) => +finds(f.name)) : null;
  }

  /** The selected samples with a found function anywhere in their stack. */
  matchedWeight() {
    const {
      matches,
      profile: { stackStart, stackFunctions },
    } = this;
    let weight = 0;
    for (const stack of this.stacks) {
      let at = stackStart[stack];
      while (at < stackStart[stack + 1] && !matches?.[stackFunctions[at]]) at++;
      if (at < stackStart[stack + 1]) weight += this.weights[stack];
    }
    return weight;
  }

  /** @param {number} func -1 does nothing */
  inspect(func) {
    if (func >= 0) this.set({ func, inspector: "open" });
  }

  /**
   * For an action that has another purpose, and so leaves a closed inspector closed.
   * @param {number} func -1 does nothing
   */
  offer(func) {
    if (func >= 0) this.set({ func, inspector: this.inspector === "closed" ? "closed" : "open" });
  }
}

/**
 * @param {Choice} choice
 * @param {string} id of a button
 * @param {"inverted" | "colorsChanges" | "failedOnly"} part
 */
function connectToggle(choice, id, part) {
  byId(id).onclick = () => choice.set({ [part]: !choice[part] });
  choice.on([CHANGES[part]], () => setPressed(byId(id), choice[part]));
}
