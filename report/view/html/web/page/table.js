// A table that sorts by any column and shows a page of rows at a time.

const TABLE_PAGE = 15;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} className with "number", it sorts the largest first
 * @property {(row: Row) => number | string} key
 * @property {(row: Row) => HTMLElement | string} cell
 * @property {(row: Row) => void} [act] makes each cell with text a link
 */

/**
 * @template Row
 * @typedef {object} TableOptions
 * @property {string} [empty] what stands in place of no rows
 * @property {(row: Row) => void} [pick]
 * @property {(row: Row) => string} [classOf]
 * @property {number} [page]
 */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} key
 * @param {(value: number) => string} format
 * @returns {Column<Row>}
 */
function numberColumn(title, key, format) {
  return { title, className: "number", key, cell: (row) => (key(row) ? format(key(row)) : "") };
}

/**
 * @template Row
 * @param {string} title
 * @param {string} className
 * @param {(row: Row) => string} key
 * @returns {Column<Row>}
 */
function textColumn(title, className, key) {
  return { title, className, key, cell: key };
}

/**
 * A column that a narrow window does without.
 * @template Row
 * @param {Column<Row>} column
 * @returns {Column<Row>}
 */
function minor(column) {
  return { ...column, className: `${column.className} minor` };
}

/** @template Row */
class SortableTable {
  /**
   * @param {Choice} choice
   * @param {string} id of the element that it fills
   * @param {Column<Row>[]} columns
   * @param {string} order a column's title, after "-" for the largest first; "" for as given
   * @param {TableOptions<Row>} options
   */
  constructor(choice, id, columns, order, options) {
    this.choice = choice;
    this.id = id;
    this.columns = columns;
    this.firstOrder = order;
    this.options = options;
    this.limit = options.page ?? TABLE_PAGE;
    /** @type {Row[]} */
    this.given = [];
    /** @type {Row[]} */
    this.rows = [];
    choice.on(["sorts"], () => this.show(this.given));
  }

  order() {
    return this.choice.sorts[this.id] ?? this.firstOrder;
  }

  /** @param {Row[]} rows */
  show(rows) {
    const order = this.order(),
      sign = order.startsWith("-") ? -1 : 1;
    const key = this.columns.find(({ title }) => title === order.replace("-", ""))?.key;
    this.given = rows;
    this.rows = key
      ? rows
          .map((row) => ({ row, value: key(row) }))
          .sort((a, b) => sign * (+(a.value > b.value) - +(a.value < b.value)))
          .map(({ row }) => row)
      : rows;
    this.draw();
  }

  /** @param {Column<Row>} column */
  heading({ title, className }) {
    const heading = element("th", className, title),
      orders = [title, `-${title}`],
      current = orders.indexOf(this.order());
    if (current >= 0) heading.setAttribute("aria-sort", current ? "descending" : "ascending");
    const next = orders[current >= 0 ? 1 - current : +className.includes("number")];
    return actionable(heading, () =>
      this.choice.set({ sorts: { ...this.choice.sorts, [this.id]: next } }),
    );
  }

  /**
   * @param {Column<Row>} column
   * @param {Row} row
   */
  cell({ className, cell, act }, row) {
    const content = cell(row);
    if (typeof content !== "string") {
      content.classList.add(...className.split(" "));
      return content;
    }
    if (act && content)
      return actionable(element("td", `${className} link`, content), () => act(row));
    return Object.assign(element("td", className, content), { title: content });
  }

  /** @param {Row} row */
  line(row) {
    const { pick, classOf } = this.options;
    const line = element("tr", classOf?.(row) ?? "", ...this.columns.map((c) => this.cell(c, row)));
    return pick ? actionable(line, () => pick(row)) : line;
  }

  draw() {
    const head = element("tr", "", ...this.columns.map((column) => this.heading(column)));
    const body = element("tbody", "");
    for (const row of this.rows.slice(0, this.limit)) body.append(this.line(row));
    const more = element("button", "more", `Show more of ${formatCount(this.rows.length)}`);
    more.onclick = () => {
      this.limit *= 4;
      this.draw();
    };
    replaceKeepingFocus(byId(this.id), [
      this.rows.length
        ? element("table", "", element("thead", "", head), body)
        : element("p", "hint", this.options.empty ?? ""),
      ...(this.rows.length > this.limit ? [more] : []),
    ]);
  }
}
