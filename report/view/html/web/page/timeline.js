// The timeline: an overview of the whole recording above a row for each thread in the chosen range.

const LABEL_WIDTH = 172;
const STATE_HEIGHT = 20;
const LANE_HEIGHT = 16;
const OVERVIEW_HEIGHT = 36;

/**
 * @typedef {ReturnType<typeof beginDrawing>} Drawing
 * @typedef {{thread: Thread, top: number, height: number}} TimelineRow
 */

/**
 * The last item of a packed list that covers a time and passes a test, or -1.
 * @param {number[]} items each begins with its start and duration
 * @param {number} size
 * @param {number} time
 * @param {number} slack
 * @param {(at: number) => boolean} accepts
 */
function itemAt(items, size, time, slack, accepts) {
  let found = -1;
  for (let at = 0; at < items.length && items[at] <= time + slack; at += size)
    if (items[at] + items[at + 1] >= time - slack && accepts(at)) found = at;
  return found;
}

/**
 * The threads with just that name or id, or else those that it finds, or else those of the
 * processes that it finds. A main thread has the name and the id of its process.
 * @param {Thread[]} threads
 * @param {string} text
 */
function findThreads(threads, text) {
  const wanted = text.trim(),
    finds = nameMatcher(wanted);
  if (!wanted) return threads;
  /** @type {((thread: Thread) => boolean)[]} */
  const tests = [
    ({ name, tid, label }) => [name, `${tid}`, label].includes(wanted),
    ({ name, tid, label }) => finds(name) || finds(`${tid}`) || finds(label),
    ({ process, pid }) => [`process ${process}`, `process ${pid}`].includes(wanted),
    ({ process, pid }) => finds(`process ${process} ${pid}`),
  ];
  return tests.map((test) => threads.filter(test)).find((found) => found.length) ?? [];
}

/**
 * Selects the thread and the time of something that happened, with a margin.
 * @param {Choice} choice
 * @param {{thread: Thread, start: number, duration: number}} moment
 */
function showOnTimeline(choice, { thread, start, duration }) {
  const margin = Math.max(duration / 4, 1);
  choice.set({
    range: rangeOf(start - margin, start + duration + margin),
    threads: new Set([thread]),
    threadText: "",
  });
  byId("timeline-panel").scrollIntoView({ block: "nearest" });
}

class Timeline {
  /** @param {Choice} choice */
  constructor(choice) {
    this.choice = choice;
    this.overview = canvasById("overview");
    this.canvas = canvasById("threads");
    this.busiestFirst = [...choice.profile.threads].sort((a, b) => b.active - a.active);
    /** @type {TimelineRow[]} */
    this.rows = [];
    this.scrolled = 0;
    /** @type {TimelineRow | undefined} the row of the keyboard's cursor */
    this.outlined = undefined;

    choice.on(["samples"], () => this.listThreads());
    choice.on(["samples", "layout"], () => {
      this.drawRows();
      this.drawOverview();
    });
    choice.on(["samples"], () => this.revealSelection());
    byId("threads-box").onscroll = () => this.drawRows();
    const search = inputById("thread-search");
    search.oninput = () => {
      const threadText = search.value;
      const found = threadText.trim() ? findThreads(choice.profile.threads, threadText) : [];
      choice.set({ threadText, threads: new Set(found) });
    };
    attachBrush(
      this.overview,
      choice,
      () => [0, choice.profile.duration],
      () => {},
    );
    attachBrush(
      this.canvas,
      choice,
      () => this.range(),
      ({ offsetY, ctrlKey, metaKey, shiftKey }) => {
        const row = this.rowAt(offsetY);
        if (row) this.pickThread(row.thread, ctrlKey || metaKey || shiftKey);
      },
    );
    attachTooltip(this.canvas, (x, y) => this.describe(x, y));
    attachCursor(this.canvas, new TimelineCursor(this));
  }

  /** @returns {[number, number]} */
  range() {
    return this.choice.range ?? [0, this.choice.profile.duration];
  }

  listThreads() {
    const listed = findThreads(this.busiestFirst, this.choice.threadText);
    let bottom = 0;
    this.rows = listed.map((thread) => {
      const lanes = thread.lanes * LANE_HEIGHT + (thread.lanes ? 4 : 0);
      const height = Math.max((thread.runs.length ? STATE_HEIGHT : 0) + lanes, STATE_HEIGHT);
      return { thread, top: (bottom += height) - height, height };
    });
  }

  /** Scrolls to a selected thread if none shows. */
  revealSelection() {
    const box = byId("threads-box"),
      chosen = this.rows.filter(({ thread }) => this.choice.threads.has(thread));
    /** @param {TimelineRow} row */
    const shows = ({ top, height }) =>
      top + height > box.scrollTop && top < box.scrollTop + box.clientHeight;
    if (chosen.length && !chosen.some(shows)) box.scrollTop = chosen[0].top;
  }

  /** @param {number} y */
  rowAt(y) {
    return this.rows.find((row) => y + this.scrolled < row.top + row.height);
  }

  /**
   * @param {Thread} thread
   * @param {boolean} adding
   */
  pickThread(thread, adding) {
    const { threads: chosen, threadText } = this.choice;
    const threads = new Set(adding || (chosen.size === 1 && chosen.has(thread)) ? chosen : []);
    if (!threads.delete(thread)) threads.add(thread);
    this.choice.set({ threads, threadText: threads.size ? threadText : "" });
  }

  drawOverview() {
    const { profile, range } = this.choice;
    this.overview.style.width = `${this.canvas.clientWidth}px`;
    const { pen, width } = beginDrawing(this.overview, OVERVIEW_HEIGHT),
      columns = Math.max(width - LABEL_WIDTH, 1);
    const threads = this.choice.chosenThreads();
    const sampled = profile.states.length > 0;
    const heights = sampled
      ? activityByColumn(profile, threads, [0, profile.duration], columns)[0]
      : callsByColumn(threads, [0, profile.duration], columns);
    const peak = Math.ceil(Math.max(...heights) - 0.05);
    pen.fillStyle = themeValue("well");
    pen.fillRect(LABEL_WIDTH, 0, columns, OVERVIEW_HEIGHT);
    const place = {
      bottom: OVERVIEW_HEIGHT,
      scale: (OVERVIEW_HEIGHT - 3) / Math.max(peak, 1),
      limit: OVERVIEW_HEIGHT,
    };

    drawLevels(pen, [heights], [themeValue(sampled ? "running" : "syscall")], place);
    pen.fillStyle = themeValue("quiet");
    pen.fillText(
      `${sampled ? "running" : "in a call"}, 0 to ${Math.max(peak, 1)}`,
      6,
      OVERVIEW_HEIGHT / 2,
    );
    if (range) {
      const [left, right] = range.map((time) => LABEL_WIDTH + (time / profile.duration) * columns);
      pen.fillStyle = themeValue("brush");
      pen.fillRect(left, 0, right - left, OVERVIEW_HEIGHT);
      pen.strokeStyle = themeValue("accent");
      pen.strokeRect(left, 0.5, right - left, OVERVIEW_HEIGHT - 1);
    }
    showAxis("overview-axis", range ? "whole recording" : "", [0, profile.duration], columns);
    byId("range-axis").hidden = !range;
    if (range) showAxis("range-axis", "selected range", range, columns);
  }

  drawRows() {
    const { profile, threads: chosen } = this.choice,
      last = this.rows[this.rows.length - 1];
    const viewHeight = profile.states.length && !profile.texts.length ? 12.5 * STATE_HEIGHT : 410;
    const view = beginScrolledDrawing(
      this.canvas,
      last ? last.top + last.height : STATE_HEIGHT,
      viewHeight,
    );
    const { pen } = view,
      columns = Math.max(view.width - LABEL_WIDTH, 1);
    const colors = ACTIVITIES.map(themeValue),
      ink = themeValue("ink"),
      quiet = themeValue("quiet");
    this.scrolled = view.top;
    pen.fillStyle = quiet;
    if (!last) pen.fillText("no such thread: all are selected", 6, STATE_HEIGHT / 2);
    for (const { thread, top, height } of this.rows) {
      const y = top - view.top,
        id = thread.host ? `${thread.host.split(".")[0].slice(-10)}:${thread.tid}` : `${thread.tid}`;
      if (y + height <= 0 || y >= view.height) continue;
      pen.globalAlpha = 1;
      pen.strokeStyle = themeValue("accent");
      if (thread === this.outlined?.thread) pen.strokeRect(2, y + 1.5, LABEL_WIDTH - 7, height - 4);
      pen.globalAlpha = chosen.size && !chosen.has(thread) ? 0.35 : 1;
      pen.fillStyle = themeValue("brush");
      if (chosen.has(thread)) pen.fillRect(0, y, LABEL_WIDTH - 4, height - 1);
      pen.fillStyle = ink;
      const idStart = LABEL_WIDTH - 10 - id.length * view.letterWidth;
      pen.fillText(shorten(thread.name || "thread", (idStart - 12) / view.letterWidth), 6, y + 10);
      pen.fillStyle = quiet;
      pen.fillText(id, idStart, y + 10);
      const place = {
        bottom: y + STATE_HEIGHT - 3,
        scale: STATE_HEIGHT - 6,
        limit: STATE_HEIGHT - 6,
      };
      drawLevels(pen, activityByColumn(profile, [thread], this.range(), columns), colors, place);
      this.drawStalls(view, thread, y);
      if (thread.lanes) this.drawSpans(view, thread, y + this.lanesOffset(thread));
    }
  }

  /**
   * A bar over each, wide enough to be seen in a long recording.
   * @param {Drawing} drawing
   * @param {Thread} thread
   * @param {number} top
   */
  drawStalls({ pen, width }, thread, top) {
    const { stalls, threads } = this.choice.profile;
    const [from, to] = this.range(),
      scale = (width - LABEL_WIDTH) / (to - from);
    pen.fillStyle = themeValue("alarm");
    for (const { thread: index, start, duration, mayBeIdle } of stalls.list) {
      if (threads[index] !== thread || mayBeIdle || start + duration < from || start > to) continue;
      const [left, right] = [start, start + duration].map((t) => (clamp(t, from, to) - from) * scale);
      pen.fillRect(LABEL_WIDTH + left, top, Math.max(right - left, 3), 3);
    }
  }

  /** @param {Thread} thread */
  lanesOffset(thread) {
    return thread.runs.length ? STATE_HEIGHT : 2;
  }

  /**
   * @param {Drawing} drawing
   * @param {Thread} thread
   * @param {number} top
   */
  drawSpans({ pen, width, letterWidth }, { spans, lanes }, top) {
    const [from, to] = this.range(),
      scale = (width - LABEL_WIDTH) / (to - from);
    const colors = SPAN_KINDS.map(themeValue),
      ink = themeValue("ink");
    const drawnTo = new Float64Array(lanes);
    for (let at = 0; at < spans.length && spans[at] <= to; at += SPAN.SIZE) {
      const end = spans[at] + spans[at + SPAN.DURATION],
        lane = spans[at + SPAN.LANE];
      const right = LABEL_WIDTH + (Math.min(end, to) - from) * scale;
      if (end < from || right < drawnTo[lane]) continue;
      const x = LABEL_WIDTH + Math.max(spans[at] - from, 0) * scale,
        y = top + lane * LANE_HEIGHT;
      const drawn = Math.max(right - x - 0.5, 1);
      drawnTo[lane] = x + drawn;
      pen.fillStyle = colors[spans[at + SPAN.KIND]];
      pen.fillRect(x, y, drawn, LANE_HEIGHT - 1);
      const label = shorten(
        this.choice.profile.texts[spans[at + SPAN.NAME]],
        (drawn - 6) / letterWidth,
      );
      pen.fillStyle = ink;
      if (label) pen.fillText(label, x + 3, y + LANE_HEIGHT / 2);
    }
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  describe(x, y) {
    const row = this.rowAt(y);
    if (!row) return null;
    const { thread } = row,
      { runs, spans } = thread,
      { profile } = this.choice;
    if (x < LABEL_WIDTH) return [thread.label, `process ${thread.process} ${thread.pid}`];
    const [from, to] = this.range(),
      pixel = (to - from) / (this.canvas.clientWidth - LABEL_WIDTH);
    const time = from + (x - LABEL_WIDTH) * pixel;
    const where = `${thread.label} at ${formatTime(time, pixel)}`;
    const lane = Math.floor((y + this.scrolled - row.top - this.lanesOffset(thread)) / LANE_HEIGHT);
    if (thread.lanes && lane >= 0) {
      const at = itemAt(spans, SPAN.SIZE, time, pixel, (span) => spans[span + SPAN.LANE] === lane);
      if (at < 0) return null;
      const name = profile.texts[spans[at + SPAN.NAME]];
      return [
        name + profile.texts[spans[at + SPAN.DETAIL]],
        `took ${formatTime(spans[at + SPAN.DURATION])}`,
        where,
      ];
    }
    const at = itemAt(runs, RUN.SIZE, time, 0, () => true);
    if (at < 0) return null;
    const names = [...functionsOf(profile, runs[at + RUN.STACK])]
      .slice(-8)
      .reverse()
      .map((func) => shorten(profile.functions[func].name, 70));
    return [`${where}: ${profile.states[runs[at + RUN.STATE]].name}`, ...names];
  }
}
