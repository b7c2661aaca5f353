// What the reader has chosen, and the samples that this leaves. Every panel draws from here.

/**
 * @typedef {"samples" | "search" | "function" | "layout"} Change
 * @typedef {"all" | "running" | "blocked"} StateFilter
 */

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
    /** @type {Uint8Array | null} by function: whether the search finds it */
    this.matches = null;
    /** The function in the inspector, or -1. */
    this.func = -1;
    /** By stack: the selected samples, and the running ones among them. */
    this.weights = new Float64Array(profile.stackStart.length - 1);
    this.runningWeights = new Float64Array(this.weights.length);
    /** @type {number[]} the stacks that have any */
    this.stacks = [];
    this.total = 0;
    this.running = 0;
    /** @type {[Change[], () => void][]} */
    this.listeners = [];
  }

  /**
   * @param {Change[]} changes
   * @param {() => void} listener
   */
  on(changes, listener) {
    this.listeners.push([changes, listener]);
  }

  /** @param {Change} change */
  announce(change) {
    for (const [changes, listener] of this.listeners) if (changes.includes(change)) listener();
  }

  chosenThreads() {
    return this.threads.size ? [...this.threads] : this.profile.threads;
  }

  /** @param {{state?: StateFilter, range?: [number, number] | null, threads?: Set<Thread>}} parts */
  filter(parts) {
    Object.assign(this, parts);
    this.weights.fill(0);
    this.runningWeights.fill(0);
    this.total = this.running = 0;
    for (const thread of this.chosenThreads()) this.addRuns(thread.runs);
    this.stacks = [];
    this.weights.forEach((weight, stack) => weight && this.stacks.push(stack));
    this.announce("samples");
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

  /** @param {string} text a regular expression, or a piece of a name such as operator[] */
  search(text) {
    const finds = nameMatcher(text);
    this.matches = text ? Uint8Array.from(this.profile.functions, (f) => +finds(f.name)) : null;
    this.announce("search");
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

  /** @param {number} func */
  inspect(func) {
    this.func = func;
    this.announce("function");
  }
}
