// A table that sorts by any column and shows a page of rows at a time.

const TABLE_PAGE = 15;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} className "number" sorts the largest first
 * @property {(row: Row) => number | string} key
 * @property {(row: Row) => HTMLElement | string} cell
 */

/** @template Row */
class SortableTable {
  /**
   * @param {string} id of the element that it fills
   * @param {Column<Row>[]} columns
   * @param {string} sortedBy a column's title
   * @param {{pick: (row: Row) => void, isPicked?: (row: Row) => boolean}} actions
   */
  constructor(id, columns, sortedBy, actions) {
    this.place = byId(id);
    this.columns = columns;
    this.actions = actions;
    this.sortedBy = columns.find((column) => column.title === sortedBy) ?? columns[0];
    this.descending = true;
    this.limit = TABLE_PAGE;
    /** @type {Row[]} */
    this.rows = [];
  }

  /** @param {Row[]} rows */
  show(rows) {
    const { key } = this.sortedBy,
      sign = this.descending ? -1 : 1;
    this.rows = rows.sort((a, b) => sign * (+(key(a) > key(b)) - +(key(a) < key(b))));
    this.draw();
  }

  /** @param {Column<Row>} column */
  heading(column) {
    const heading = element("th", column.className, column.title);
    if (column === this.sortedBy)
      heading.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    return actionable(heading, () => {
      this.descending = column === this.sortedBy ? !this.descending : column.className === "number";
      this.sortedBy = column;
      this.show(this.rows);
    });
  }

  /** @param {Row} row */
  line(row) {
    const cells = this.columns.map((column) => {
      const cell = column.cell(row);
      if (typeof cell !== "string") return cell;
      return Object.assign(element("td", column.className, cell), { title: cell });
    });
    const className = this.actions.isPicked?.(row) ? "picked" : "";
    return actionable(element("tr", className, ...cells), () => this.actions.pick(row));
  }

  draw() {
    const head = element(
      "thead",
      "",
      element("tr", "", ...this.columns.map((c) => this.heading(c))),
    );
    const body = element(
      "tbody",
      "",
      ...this.rows.slice(0, this.limit).map((row) => this.line(row)),
    );
    this.place.replaceChildren(element("table", "", head, body));
    if (this.rows.length <= this.limit) return;
    const more = element("button", "more", `Show more of ${formatCount(this.rows.length)}`);
    more.onclick = () => {
      this.limit *= 4;
      this.draw();
    };
    this.place.append(more);
  }
}
