// The timeline by keyboard: a cursor on one thread at one time, which can mark a range.

const CURSOR_STEPS = 50;

/** @implements {CursorOwner} */
class TimelineCursor {
  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.row = 0;
    /** From 0 to CURSOR_STEPS, across the range that shows. */
    this.step = 0;
    /** @type {number | null} the step at which Shift began to mark a range */
    this.anchor = null;
  }

  /** @param {number} step */
  xOf(step) {
    return LABEL_WIDTH + ((this.timeline.canvas.clientWidth - LABEL_WIDTH) * step) / CURSOR_STEPS;
  }

  /** @param {number} step */
  timeOf(step) {
    const [from, to] = this.timeline.range();
    return from + ((to - from) * step) / CURSOR_STEPS;
  }

  marked() {
    return [this.anchor ?? this.step, this.step].sort((a, b) => a - b);
  }

  /** @returns {TimelineRow | undefined} */
  currentRow() {
    const { rows } = this.timeline;
    return rows[(this.row = clamp(this.row, 0, Math.max(rows.length - 1, 0)))];
  }

  /**
   * @param {number} step
   * @param {boolean} marks
   */
  moveTo(step, marks) {
    this.anchor = marks ? (this.anchor ?? this.step) : null;
    this.step = clamp(step, 0, CURSOR_STEPS);
  }

  /** @param {number} factor by which the range grows around the cursor */
  scale(factor) {
    const { choice } = this.timeline,
      time = this.timeOf(this.step);
    const [from, to] = this.timeline.range().map((end) => time + (end - time) * factor);
    const { duration } = choice.profile,
      start = clamp(from, 0, duration - (to - from));
    this.anchor = null;
    choice.set({ range: to - from >= duration ? null : rangeOf(start, start + to - from) });
  }

  /** @param {boolean} adding */
  choose(adding) {
    const [first, last] = this.marked(),
      row = this.currentRow();
    this.anchor = null;
    if (first < last)
      this.timeline.choice.set({ range: rangeOf(this.timeOf(first), this.timeOf(last)) });
    else if (row) this.timeline.pickThread(row.thread, adding);
  }

  /** @param {KeyboardEvent} event */
  press({ key, shiftKey }) {
    if (key === "ArrowUp") this.row--;
    else if (key === "ArrowDown") this.row++;
    else if (key === "ArrowLeft") this.moveTo(this.step - 1, shiftKey);
    else if (key === "ArrowRight") this.moveTo(this.step + 1, shiftKey);
    else if (key === "Home") this.moveTo(0, shiftKey);
    else if (key === "End") this.moveTo(CURSOR_STEPS, shiftKey);
    else if (key === "+" || key === "=") this.scale(0.5);
    else if (key === "-") this.scale(2);
    else if (key === "Enter" || key === " ") this.choose(shiftKey);
    else return false;
    return true;
  }

  cursor() {
    const row = this.currentRow(),
      x = this.xOf(this.step);
    if (!row) return { x, y: 0, lines: [] };
    const y = row.top - this.timeline.scrolled + STATE_HEIGHT / 2;
    const [from, to] = this.marked().map((step) => this.timeOf(step));
    const lines = from < to ? [formatRange([from, to])] : this.timeline.describe(x, y);
    return { x, y, lines: lines ?? [`${row.thread.label} at ${formatTime(from)}`] };
  }

  /** @param {boolean} shown */
  showCursor(shown) {
    const row = this.currentRow(),
      [left, right] = this.marked().map((step) => this.xOf(step));
    if (!shown) this.anchor = null;
    if (shown && row) scrollToShow(byId("threads-box"), row.top, STATE_HEIGHT);
    showBand(shown ? [left, right] : null);
    this.timeline.outlined = shown ? row : undefined;
    this.timeline.drawRows();
  }
}
