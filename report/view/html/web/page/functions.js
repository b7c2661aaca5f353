// The table of functions.

/** @typedef {{func: number, self: number, total: number, running: number}} FunctionRow */

/**
 * A function counts once in a stack, however often it recurs.
 * @param {Choice} choice
 * @returns {FunctionRow[]}
 */
function sumFunctions({ profile, stacks, weights, runningWeights }) {
  const { stackStart, stackFunctions } = profile,
    count = profile.functions.length;
  const [self, total, running] = [0, 1, 2].map(() => new Float64Array(count));
  const lastStack = new Int32Array(count).fill(-1);
  for (const stack of stacks) {
    const end = stackStart[stack + 1];
    self[stackFunctions[end - 1]] += weights[stack];
    for (let at = stackStart[stack]; at < end; at++) {
      const func = stackFunctions[at];
      if (lastStack[func] === stack) continue;
      lastStack[func] = stack;
      total[func] += weights[stack];
      running[func] += runningWeights[stack];
    }
  }
  const rows = [];
  for (let func = 0; func < count; func++)
    if (total[func])
      rows.push({ func, self: self[func], total: total[func], running: running[func] });
  return rows.sort((a, b) => b.total - a.total);
}

/** @param {Choice} choice */
function showFunctions(choice) {
  const { functions } = choice.profile;
  /** @type {(title: string, key: (row: FunctionRow) => number) => Column<FunctionRow>} */
  const share = (title, key) => ({
    title,
    className: "number",
    key,
    cell: (row) => shareCell(key(row), choice.total),
  });
  /** @type {Column<FunctionRow>[]} */
  const columns = [
    share("Self", (row) => row.self),
    share("Total", (row) => row.total),
    minor(numberColumn("Count", (row) => row.total, formatCount)),
    ...(choice.profile.hasStates ? [share("Running", (row) => row.running)] : []),
    textColumn("Function", "name", (row) => functions[row.func].name),
    minor(textColumn("Module", "module", (row) => functions[row.func].module)),
  ];
  const table = new SortableTable(choice, "functions", columns, "-Self", {
    pick: (row) => choice.inspect(row.func),
    classOf: (row) => (row.func === choice.func ? "picked" : ""),
    empty: "No function is in this selection.",
  });
  /** @type {FunctionRow[]} */
  let rows = [];
  choice.on(["samples"], () => (rows = sumFunctions(choice)));
  choice.on(["samples", "search"], () =>
    table.show(rows.filter((row) => choice.matches?.[row.func] ?? true)),
  );
  choice.on(["function"], () => table.draw());
}
