// What report/view/html/ wrote, unpacked. Times are microseconds from the start of the recording.

/**
 * @typedef {"running" | "lock" | "waiting" | "disk" | "stopped"} Activity
 * @typedef {{name: string, activity: Activity, syscall: string}} State
 * @typedef {{name: string, module: string, own?: boolean}} Func
 *   own: a language's runtime says that it is the program's
 * @typedef {{path: string, note: string, lines: [number, string][]}} SourceFile
 * @typedef {{label: string, detail: string, wait: string, frames: string[], kind: string,
 *   threads: number[]}} WaitNode
 * @typedef {{from: number, to: number, label: string, inferred: boolean, cycle: boolean}} WaitEdge
 * @typedef {{title: string, text: string, certainty: keyof typeof CERTAINTIES | null,
 *   alarming: boolean, nodes: WaitNode[], edges: WaitEdge[], omitted: number}} Verdict
 * @typedef {{name: string, remark: string, idle: boolean, base: number, now: number,
 *   change: number, baseShare: number, share: number}} FunctionChange
 *   base, now and change are seconds if the diff is bySeconds, and otherwise shares
 * @typedef {{text: string, bySeconds: boolean, self: FunctionChange[], total: FunctionChange[]}} Diff
 * @typedef {{time: number, text: string, frames: string[]}} Party waiters or holders at one stack
 * @typedef {{name: string, time: number, threads: number, culprit: string, holders: Party[],
 *   waiters: Party[]}} ContendedLock
 * @typedef {{thread: number, start: number, duration: number, text: string, mayBeIdle: boolean,
 *   frames: string[], holders: Party[]}} Stall
 *
 * @typedef {object} PackedThread
 * @property {number} task the same in the rows of one thread before and after an exec
 * @property {number} pid
 * @property {number} tid
 * @property {string} name
 * @property {string} process
 * @property {string} [host] with several
 * @property {number[]} runs fives: time since the last run began, duration, count, stack, state
 * @property {number[]} spans sixes: nanoseconds since the last span began, duration in
 *   nanoseconds, lane, kind, and name and detail as indexes in texts
 *
 * @typedef {object} Packed
 * @property {string} title
 * @property {string[]} facts
 * @property {string[]} notes
 * @property {number} duration
 * @property {boolean} hasTimes otherwise the runs stand side by side in no order
 * @property {boolean} hasStates otherwise nothing is known to have run or been blocked
 * @property {number} interval between the samples of a thread
 * @property {Verdict | null} verdict
 * @property {Diff | null} diff
 * @property {{headline: string, count: number, list: ContendedLock[]} | null} locks
 *   the headline is "" unless the first lock matters, or the input does not tell locks apart
 * @property {{count: number, list: Stall[]}} stalls
 * @property {State[]} states
 * @property {Func[]} functions
 * @property {number[]} frames threes: function, file or -1, line
 * @property {number[]} stacks for each: how many outer frames it shares with the one before, how
 *   many follow, and those
 * @property {SourceFile[]} files
 * @property {string[]} texts
 * @property {PackedThread[]} threads
 *
 * @typedef {PackedThread & {label: string, lanes: number, active: number}} Thread
 *   active counts its samples other than those of an ordinary wait
 * @typedef {Omit<Packed, "threads"> & {threads: Thread[], stackStart: Uint32Array,
 *   stackFrames: Uint32Array, stackFunctions: Uint32Array}} Profile
 */

const RUN = { START: 0, DURATION: 1, COUNT: 2, STACK: 3, STATE: 4, SIZE: 5 };
const SPAN = { START: 0, DURATION: 1, LANE: 2, KIND: 3, NAME: 4, DETAIL: 5, SIZE: 6 };
const FRAME = { FUNCTION: 0, FILE: 1, LINE: 2, SIZE: 3 };
const SPAN_KINDS = ["function", "syscall", "failed"];

/**
 * Stack N is stackFrames from stackStart[N] up to stackStart[N + 1], outermost first.
 * @param {Packed} packed
 */
function unpackStacks({ stacks, frames }) {
  const starts = [0];
  for (let at = 0; at < stacks.length; at += 2 + stacks[at + 1])
    starts.push(starts[starts.length - 1] + stacks[at] + stacks[at + 1]);
  const stackFrames = new Uint32Array(starts[starts.length - 1]);
  for (let at = 0, stack = 0; at < stacks.length; at += 2 + stacks[at + 1], stack++) {
    const start = starts[stack],
      shared = stacks[at];
    if (shared) stackFrames.copyWithin(start, starts[stack - 1], starts[stack - 1] + shared);
    for (let i = 0; i < stacks[at + 1]; i++) stackFrames[start + shared + i] = stacks[at + 2 + i];
  }
  const stackFunctions = new Uint32Array(stackFrames.length);
  for (let i = 0; i < stackFrames.length; i++)
    stackFunctions[i] = frames[stackFrames[i] * FRAME.SIZE + FRAME.FUNCTION];
  return { stackStart: Uint32Array.from(starts), stackFrames, stackFunctions };
}

/**
 * Outermost first.
 * @param {Profile} profile
 * @param {number} stack
 */
function functionsOf({ stackFunctions, stackStart }, stack) {
  return stackFunctions.subarray(stackStart[stack], stackStart[stack + 1]);
}

/**
 * Makes the times absolute, in place.
 * @param {PackedThread} thread
 * @param {State[]} states
 * @returns {Thread}
 */
function unpackThread(thread, states) {
  const { runs, spans } = thread;
  let active = 0,
    lanes = 0;
  for (let at = 0, time = 0; at < runs.length; at += RUN.SIZE) {
    runs[at] = time += runs[at];
    if (states[runs[at + RUN.STATE]].activity !== "waiting") active += runs[at + RUN.COUNT];
  }
  for (let at = 0, time = 0; at < spans.length; at += SPAN.SIZE) {
    time += spans[at];
    spans[at] = time / 1000;
    spans[at + SPAN.DURATION] /= 1000;
    lanes = Math.max(lanes, spans[at + SPAN.LANE] + 1);
  }
  const label = `${thread.name || "thread"} ${thread.tid}${thread.host ? ` on ${thread.host}` : ""}`;
  return { ...thread, label, lanes, active };
}

/** @returns {Profile} */
function loadProfile() {
  /** @type {Packed} */
  const packed = JSON.parse(byId("data").textContent ?? "");
  const threads = packed.threads.map((thread) => unpackThread(thread, packed.states));
  const duration = threads.reduce(
    (end, { runs }) => Math.max(end, (runs[runs.length - RUN.SIZE] ?? 0) + 1),
    packed.duration,
  );
  return { ...packed, ...unpackStacks(packed), threads, duration };
}
