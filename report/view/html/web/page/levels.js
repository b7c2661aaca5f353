// How many threads were doing what over time, as a height for each column of pixels.

/** @type {Activity[]} from the bottom of a row up */
const ACTIVITIES = ["running", "disk", "lock", "stopped", "waiting"];

class Level {
  /**
   * @param {[number, number]} range
   * @param {number} columns
   */
  constructor([from, to], columns) {
    this.from = from;
    this.scale = columns / (to - from);
    this.columns = columns;
    /** Differences between columns, so that a long interval costs no more than a short one. */
    this.steps = new Float64Array(columns + 2);
  }

  /**
   * @param {number} time
   * @param {number} sign
   */
  addStep(time, sign) {
    const x = Math.min(Math.max((time - this.from) * this.scale, 0), this.columns);
    const column = Math.floor(x);
    this.steps[column] += sign * (column + 1 - x);
    this.steps[column + 1] += sign * (x - column);
  }

  /**
   * @param {number} start
   * @param {number} duration
   */
  add(start, duration) {
    this.addStep(start, 1);
    this.addStep(start + duration, -1);
  }

  /** The mean number of intervals over each column. */
  heights() {
    let sum = 0;
    return this.steps.subarray(0, this.columns).map((step) => (sum += step));
  }
}

/**
 * Heights for each of ACTIVITIES.
 * @param {Profile} profile
 * @param {Thread[]} threads
 * @param {[number, number]} range
 * @param {number} columns
 */
function activityByColumn(profile, threads, range, columns) {
  const levels = ACTIVITIES.map(() => new Level(range, columns));
  const ofState = profile.states.map((state) => levels[ACTIVITIES.indexOf(state.activity)]);
  for (const { runs } of threads)
    for (let at = 0; at < runs.length && runs[at] < range[1]; at += RUN.SIZE)
      ofState[runs[at + RUN.STATE]].add(runs[at], runs[at + RUN.DURATION]);
  return levels.map((level) => level.heights());
}

/**
 * How many of the threads were in a traced call.
 * @param {Thread[]} threads
 * @param {[number, number]} range
 * @param {number} columns
 */
function callsByColumn(threads, range, columns) {
  const level = new Level(range, columns);
  for (const { spans } of threads)
    for (let at = 0; at < spans.length; at += SPAN.SIZE)
      if (spans[at + SPAN.LANE] === 0) level.add(spans[at], spans[at + SPAN.DURATION]);
  return level.heights();
}

/**
 * Stacks levels from `bottom` up, `scale` pixels for each thread and `limit` pixels at most.
 * @param {CanvasRenderingContext2D} pen
 * @param {Float64Array[]} levels
 * @param {string[]} colors
 * @param {{bottom: number, scale: number, limit: number}} place
 */
function drawLevels(pen, levels, colors, { bottom, scale, limit }) {
  const filled = new Float64Array(levels[0].length);
  levels.forEach((level, index) => {
    pen.fillStyle = colors[index];
    pen.beginPath();
    for (let x = 0; x < level.length; x++) {
      if (level[x] < 1e-6) continue;
      const height = Math.min(Math.max(level[x] * scale, 0.5), limit - filled[x]);
      filled[x] += height;
      pen.rect(LABEL_WIDTH + x, bottom - filled[x], 1, height);
    }
    pen.fill();
  });
}
