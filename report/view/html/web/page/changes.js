// With --diff: the functions that changed by more than sampling noise.

/**
 * @param {Diff} diff
 * @param {number} value seconds or a share, as the comparison is
 */
function formatMeasure(diff, value) {
  return diff.bySeconds ? formatTime(value * 1e6) : formatPercent(value, 1);
}

/**
 * By function: how its total changed, from -1 to 1 for the greatest change.
 * @param {Profile} profile
 */
function changeStrengths({ diff, functions }) {
  const telling = diff?.total.filter((change) => !change.idle) ?? [];
  const greatest = telling.reduce((most, { change }) => Math.max(most, Math.abs(change)), 0);
  const byName = new Map(telling.map(({ name, change }) => [name, change / greatest]));
  return functions.map(({ name }) => byName.get(name) ?? 0);
}

/**
 * @param {Diff} diff
 * @returns {Column<FunctionChange>[]}
 */
function changeColumns(diff) {
  /** @param {number} value */
  const format = (value) => formatMeasure(diff, value);
  /** @param {number} share */
  const percent = (share) => formatPercent(share, 1);
  /** @type {Column<FunctionChange>[]} */
  const shares = [
    minor(numberColumn("Base %", (row) => row.baseShare, percent)),
    minor(numberColumn("Now %", (row) => row.share, percent)),
  ];
  return [
    numberColumn("Base", (row) => row.base, format),
    numberColumn("Now", (row) => row.now, format),
    {
      title: "Change",
      className: "number",
      key: (row) => row.change,
      cell: ({ change }) =>
        change > 0
          ? element("td", "grown", `+${format(change)}`)
          : element("td", "shrunk", `-${format(-change)}`),
    },
    ...(diff.bySeconds ? shares : []),
    {
      title: "Function",
      className: "name",
      key: (row) => row.name,
      cell: ({ name, remark }) =>
        Object.assign(element("td", "", name, element("span", "remark", remark)), { title: name }),
    },
  ];
}

/** @param {Choice} choice */
function showChanges(choice) {
  const { diff, functions } = choice.profile;
  if (!diff) return;
  byId("changes-panel").hidden = byId("color-changes").hidden = false;
  byId("changes-basis").textContent = diff.text;
  const table = new SortableTable(choice, "changes", changeColumns(diff), "", {
    pick: ({ name }) => choice.inspect(functions.findIndex((func) => func.name === name)),
    empty: "Nothing here changed by more than sampling noise.",
  });
  for (const changesOf of /** @type {const} */ (["self", "total"])) {
    const button = byId(`changes-${changesOf}`);
    button.onclick = () => choice.set({ changesOf });
    choice.on(["changes"], () => setPressed(button, choice.changesOf === changesOf));
  }
  choice.on(["changes", "search"], () => {
    const finds = nameMatcher(choice.searchText);
    table.show(diff[choice.changesOf].filter(({ name }) => finds(name)));
  });
}
