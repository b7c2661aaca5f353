// The traced calls that the selection leaves, and how much of each it covers.

/**
 * @typedef {object} Call
 * @property {Thread} thread
 * @property {number} start
 * @property {number} duration
 * @property {number} selected the part of its duration that is in the range and the state
 * @property {string} kind one of SPAN_KINDS
 * @property {string} name
 * @property {string} detail arguments and result
 */

/** A syscall that is quicker, in microseconds, is taken not to have blocked. */
const QUICKEST_BLOCKING = 100;

/** When one thread was blocked, which only its samples tell. */
class Blocking {
  /**
   * @param {Profile} profile
   * @param {Thread} thread
   */
  constructor(profile, { runs }) {
    this.interval = profile.interval;
    /** @type {[number, number][]} in order */
    this.stays = [];
    /** @type {Set<string>} in which it was seen blocked */
    this.syscalls = new Set();
    /** @type {Map<string, {blocked: number, all: number}>} the samples of each function */
    this.functions = new Map();
    for (let at = 0; at < runs.length; at += RUN.SIZE) {
      const { activity, syscall } = profile.states[runs[at + RUN.STATE]];
      const blocked = activity !== "running";
      if (blocked) this.stays.push([runs[at], runs[at] + runs[at + RUN.DURATION]]);
      if (blocked) this.syscalls.add(syscall);
      for (const func of new Set(functionsOf(profile, runs[at + RUN.STACK]))) {
        const { name } = profile.functions[func];
        const samples = this.functions.get(name) ?? { blocked: 0, all: 0 };
        samples.all += runs[at + RUN.COUNT];
        samples.blocked += blocked ? runs[at + RUN.COUNT] : 0;
        this.functions.set(name, samples);
      }
    }
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  shareBetween(from, to) {
    const { stays } = this;
    let first = 0,
      time = 0;
    for (let end = stays.length; first < end; ) {
      const middle = (first + end) >> 1;
      if (stays[middle][1] <= from) first = middle + 1;
      else end = middle;
    }
    for (let at = first; at < stays.length && stays[at][0] < to; at++)
      time += Math.min(stays[at][1], to) - Math.max(stays[at][0], from);
    return to > from ? time / (to - from) : 0;
  }

  /**
   * The blocked share of a call between two times. A syscall is wholly one or the other. A short
   * call falls between samples, so it is judged by the thread's other samples of its name.
   * @param {Call} call
   * @param {number} from
   * @param {number} to
   */
  shareOf({ start, duration, kind, name }, from, to) {
    const isLong = duration >= 2 * this.interval;
    if (kind !== "function") {
      if (isLong) return Math.round(this.shareBetween(start, start + duration));
      return +(duration >= QUICKEST_BLOCKING && this.syscalls.has(name));
    }
    if (isLong) return this.shareBetween(from, to);
    const samples = this.functions.get(name);
    return samples ? samples.blocked / samples.all : 0;
  }
}

/**
 * @param {Choice} choice
 * @param {Thread} thread
 */
function callsOfThread({ profile, range, state }, thread) {
  const [from, to] = range ?? [-Infinity, Infinity],
    { spans } = thread;
  const blocking = state === "all" || !spans.length ? null : new Blocking(profile, thread);
  /** @type {Call[]} */
  const calls = [];
  for (let at = 0; at < spans.length && spans[at] < to; at += SPAN.SIZE) {
    const start = spans[at],
      duration = spans[at + SPAN.DURATION];
    if (start < from && start + duration <= from) continue;
    const first = Math.max(start, from),
      last = Math.min(start + duration, to);
    const call = {
      thread,
      start,
      duration,
      selected: range ? last - first : duration,
      kind: SPAN_KINDS[spans[at + SPAN.KIND]],
      name: profile.texts[spans[at + SPAN.NAME]],
      detail: profile.texts[spans[at + SPAN.DETAIL]],
    };
    const blocked = blocking?.shareOf(call, first, last) ?? 0;
    const share = state === "blocked" ? blocked : 1 - blocked;
    call.selected *= share;
    if (share > 1e-9) calls.push(call);
  }
  return calls;
}

/**
 * Those in the range, threads and state that the search finds.
 * @param {Choice} choice
 */
function selectedCalls(choice) {
  const calls = choice.chosenThreads().flatMap((thread) => callsOfThread(choice, thread));
  const finds = nameMatcher(choice.searchText);
  return choice.searchText ? calls.filter((call) => finds(call.name + call.detail)) : calls;
}
