// The table of traced syscalls and calls that touch the chosen range.

/**
 * @typedef {{name: string, kind: string, count: number, errors: number, total: number,
 *   longest: number, longestStart: number, longestThread: Thread}} SpanRow
 */

/** @param {Choice} choice */
function sumSpans(choice) {
  const [from, to] = choice.range ?? [-Infinity, Infinity];
  /** @type {Map<number, SpanRow>} */
  const rows = new Map();
  for (const thread of choice.chosenThreads()) {
    const { spans } = thread;
    for (let at = 0; at < spans.length && spans[at] < to; at += SPAN.SIZE) {
      const duration = spans[at + SPAN.DURATION],
        kind = SPAN_KINDS[spans[at + SPAN.KIND]];
      if (spans[at] + duration < from) continue;
      const key = spans[at + SPAN.NAME] * 2 + +(kind === "function");
      let row = rows.get(key);
      if (!row) {
        row = {
          name: choice.profile.texts[spans[at + SPAN.NAME]],
          kind: kind === "failed" ? "syscall" : kind,
          count: 0,
          errors: 0,
          total: 0,
          longest: -1,
          longestStart: 0,
          longestThread: thread,
        };
        rows.set(key, row);
      }
      row.count++;
      row.errors += +(kind === "failed");
      row.total += duration;
      if (duration > row.longest)
        Object.assign(row, { longest: duration, longestStart: spans[at], longestThread: thread });
    }
  }
  return [...rows.values()];
}

/** @param {Choice} choice */
function showSpans(choice) {
  /** @type {(title: string, key: (row: SpanRow) => number, format: (value: number) => string) => Column<SpanRow>} */
  const number = (title, key, format) => ({
    title,
    className: "number",
    key,
    cell: (row) => (key(row) ? format(key(row)) : ""),
  });
  /** @type {Column<SpanRow>[]} */
  const columns = [
    number("Time", (row) => row.total, formatTime),
    number("Longest", (row) => row.longest, formatTime),
    number("Count", (row) => row.count, formatCount),
    number("Errors", (row) => row.errors, formatCount),
    { title: "Call", className: "name", key: (row) => row.name, cell: (row) => row.name },
    { title: "Kind", className: "module", key: (row) => row.kind, cell: (row) => row.kind },
  ];
  const table = new SortableTable("spans", columns, "Time", {
    pick: ({ longest, longestStart, longestThread }) => {
      const margin = Math.max(longest / 4, 1);
      choice.filter({
        range: [Math.max(longestStart - margin, 0), longestStart + longest + margin],
        threads: new Set([longestThread]),
      });
      byId("timeline-panel").scrollIntoView({ block: "nearest" });
    },
  });
  choice.on(["samples"], () => table.show(sumSpans(choice)));
}
