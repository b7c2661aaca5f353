// Traced syscalls and calls: a table of their sums, and a list of each one as text.

const CALL_PAGE = 30;

/**
 * @typedef {{name: string, kind: string, count: number, errors: number, total: number,
 *   longest: Call}} SpanRow
 */

/** @param {Call[]} calls */
function sumCalls(calls) {
  /** @type {Map<string, SpanRow>[]} of syscalls, and of functions */
  const tables = [new Map(), new Map()];
  for (const call of calls) {
    const { name, kind } = call,
      rows = tables[+(kind === "function")];
    let row = rows.get(name);
    if (!row) {
      const shown = kind === "failed" ? "syscall" : kind;
      rows.set(name, (row = { name, kind: shown, count: 0, errors: 0, total: 0, longest: call }));
    }
    row.count++;
    row.errors += +(kind === "failed");
    row.total += call.selected;
    if (call.selected > row.longest.selected) row.longest = call;
  }
  return tables.flatMap((rows) => [...rows.values()]);
}

/** @param {Choice} choice */
function makeSumsTable(choice) {
  /** @type {(title: string, key: (row: SpanRow) => number, failedOnly: boolean) => Column<SpanRow>} */
  const listing = (title, key, failedOnly) => ({
    ...numberColumn(title, key, formatCount),
    act: (row) => {
      choice.set({ callName: row.name, failedOnly });
      byId("calls-panel").scrollIntoView({ block: "nearest" });
    },
  });
  /** @type {Column<SpanRow>[]} */
  const columns = [
    numberColumn("Time", (row) => row.total, formatTime),
    minor(numberColumn("Longest", (row) => row.longest.selected, formatTime)),
    listing("Count", (row) => row.count, false),
    listing("Errors", (row) => row.errors, true),
    textColumn("Call", "name", (row) => row.name),
    minor(textColumn("Kind", "module", (row) => row.kind)),
  ];
  return new SortableTable(choice, "spans", columns, "-Time", {
    pick: ({ longest }) => showOnTimeline(choice, longest),
    empty: "No call is in this selection.",
  });
}

/** @param {Call} call */
const callStart = (call) => (call.start / 1e6).toFixed(6);

/** @param {Choice} choice */
function makeCallList(choice) {
  /** @type {Column<Call>[]} */
  const columns = [
    {
      title: "Start",
      className: "number wide",
      key: (call) => call.start,
      cell: callStart,
      act: (call) => showOnTimeline(choice, call),
    },
    numberColumn("Took", (call) => call.duration, formatTime),
    minor(textColumn("Thread", "module", (call) => call.thread.label)),
    textColumn("Call", "prose", (call) => call.name + call.detail),
  ];
  return new SortableTable(choice, "calls", columns, "Start", {
    classOf: (call) => (call.kind === "failed" ? "failed" : ""),
    page: CALL_PAGE,
    empty: "No such call is in this selection.",
  });
}

/** @param {Call} call */
const callLine = (call) =>
  `${callStart(call)} ${call.thread.label} ${call.name}${call.detail} ` +
  `<${(call.duration / 1e6).toFixed(6)}>\n`;

/** @param {Choice} choice */
function showSpans(choice) {
  if (!choice.profile.texts.length) return;
  byId("spans-panel").hidden = byId("calls-panel").hidden = false;
  inputById("search").placeholder = "Search functions, paths, errors";
  const sums = makeSumsTable(choice),
    list = makeCallList(choice);
  /** @type {Call[]} */
  let calls = [];
  choice.on(["samples", "search"], () => {
    sums.show(sumCalls((calls = selectedCalls(choice))));
    byId("spans-estimated").hidden = choice.state === "all";
    byId("matched-calls").textContent = choice.searchText && counted(calls.length, "call");
  });
  choice.on(["samples", "search", "calls"], () => {
    const { callName, failedOnly } = choice;
    list.show(
      calls.filter(
        ({ name, kind }) => (!callName || name === callName) && (!failedOnly || kind === "failed"),
      ),
    );
    byId("calls-count").textContent = counted(list.rows.length, "call");
    byId("call-name").hidden = !callName;
    byId("call-name").textContent = shorten(callName, 40);
  });
  connectToggle(choice, "failed-only", "failedOnly");
  byId("call-name").onclick = () => {
    choice.set({ callName: "" });
    byId("failed-only").focus();
  };
  byId("matched-calls").onclick = () => byId("calls-panel").scrollIntoView({ block: "nearest" });
  // A page that came by plain HTTP has no clipboard.
  byId("copy-calls").hidden = !isSecureContext;
  byId("copy-calls").onclick = () =>
    navigator.clipboard.writeText(list.rows.map(callLine).join(""));
}
