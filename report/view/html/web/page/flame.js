// The flame graph. Its tree grows only where frames are wide enough to see.

/**
 * @typedef {object} FlameNode
 * @property {number} func -1 for the root
 * @property {number} depth
 * @property {number} weight
 * @property {number} running
 * @property {number[]} stacks those that pass through it, until it has children
 * @property {FlameNode | null} parent
 * @property {FlameNode[] | null} children
 *
 * @typedef {{node: FlameNode, x: number, width: number}} FlameBox
 */

const FLAME_ROW = 20;
const FLAME_VIEW_HEIGHT = 26.5 * FLAME_ROW;

class FlameGraph {
  /** @param {Choice} choice */
  constructor(choice) {
    this.choice = choice;
    this.canvas = canvasById("flame");
    this.inverted = false;
    this.zoomed = this.makeRoot();
    /** @type {FlameBox[][]} by depth */
    this.rows = [];
    this.scrolled = 0;

    choice.on(["samples"], () => this.rebuild(this.zoomPath()));
    choice.on(["search", "function"], () => this.draw());
    choice.on(["layout"], () => this.zoom(this.zoomed));
    byId("flame-box").onscroll = () => this.draw();
    byId("unzoom").onclick = () => this.rebuild([]);
    byId("invert").onclick = () => {
      this.inverted = !this.inverted;
      byId("flame-box").scrollTop = 0;
      byId("invert").setAttribute("aria-pressed", `${this.inverted}`);
      this.rebuild([]);
    };
    this.canvas.onclick = (event) => {
      const node = this.nodeAt(event.offsetX, event.offsetY);
      if (node) this.zoom(node);
      if (node?.parent) choice.inspect(node.func);
    };
    attachTooltip(this.canvas, (x, y) => this.describe(this.nodeAt(x, y)));
  }

  /** @returns {FlameNode} */
  makeRoot() {
    const { total: weight, running, stacks } = this.choice;
    return { func: -1, depth: 0, weight, running, stacks, parent: null, children: null };
  }

  /** @param {FlameNode} parent */
  childrenOf(parent) {
    if (parent.children) return parent.children;
    const { weights, runningWeights, profile } = this.choice;
    /** @type {Map<number, FlameNode>} */
    const children = new Map();
    for (const stack of parent.stacks) {
      const start = profile.stackStart[stack],
        end = profile.stackStart[stack + 1];
      if (parent.depth >= end - start) continue;
      const at = this.inverted ? end - 1 - parent.depth : start + parent.depth;
      const func = profile.stackFunctions[at];
      let child = children.get(func);
      if (!child) {
        const depth = parent.depth + 1;
        child = { func, depth, weight: 0, running: 0, stacks: [], parent, children: null };
        children.set(func, child);
      }
      child.weight += weights[stack];
      child.running += runningWeights[stack];
      child.stacks.push(stack);
    }
    parent.stacks = [];
    parent.children = [...children.values()].sort((a, b) => b.weight - a.weight || a.func - b.func);
    return parent.children;
  }

  zoomPath() {
    const path = [];
    for (let node = this.zoomed; node.parent; node = node.parent) path.unshift(node.func);
    return path;
  }

  /** @param {number[]} path the functions to zoom through, as far as they still have samples */
  rebuild(path) {
    let node = this.makeRoot();
    for (const func of path) {
      const child = this.childrenOf(node).find((other) => other.func === func);
      if (!child) break;
      node = child;
    }
    this.zoom(node);
  }

  /**
   * @param {FlameBox} parent
   * @param {number} scale pixels for each sample
   */
  boxesUnder(parent, scale) {
    const boxes = [];
    let x = parent.x;
    for (const node of this.childrenOf(parent.node)) {
      const width = node.weight * scale;
      if (width < 0.5) break;
      boxes.push({ node, x, width });
      x += width;
    }
    return boxes;
  }

  /** @param {FlameNode} zoomed */
  zoom(zoomed) {
    this.zoomed = zoomed;
    byId("unzoom").hidden = !zoomed.parent;
    const width = this.canvas.clientWidth,
      scale = width / zoomed.weight;
    this.rows = [];
    for (let node = zoomed.parent; node; node = node.parent)
      this.rows.unshift([{ node, x: 0, width }]);
    let row = [{ node: zoomed, x: 0, width }];
    while (row.length) {
      this.rows.push(row);
      row = row.flatMap((box) => this.boxesUnder(box, scale));
    }
    this.draw();
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  nodeAt(x, y) {
    const row = this.rows[Math.floor((y + this.scrolled) / FLAME_ROW)];
    return row?.find((box) => x >= box.x && x < box.x + box.width)?.node;
  }

  /** @param {FlameNode} node */
  nameOf(node) {
    const { profile, total } = this.choice;
    if (node.parent) return profile.functions[node.func].name;
    return total ? "all" : "no samples in this selection";
  }

  /** @param {FlameNode | undefined} node */
  describe(node) {
    if (!node) return null;
    const { profile, total } = this.choice;
    return [
      this.nameOf(node),
      `${formatCount(node.weight)} samples · ${formatPercent(node.weight, total)} of all` +
        ` · ${formatPercent(node.running, node.weight)} running`,
      node.parent ? profile.functions[node.func].module : "",
    ];
  }

  /**
   * Warm where it ran and cool where it was blocked, in a shade that tells neighbours apart.
   * @returns {(node: FlameNode) => string}
   */
  palette() {
    const stops = ["cool", "mixed", "warm"].map((name) => themeValue(`flame-${name}`).split(" "));
    const found = themeValue("found"),
      plain = themeValue("line");
    return (node) => {
      if (!node.parent) return plain;
      if (this.choice.matches) return this.choice.matches[node.func] ? found : plain;
      const place = (2 * node.running) / node.weight;
      const stop = Math.min(Math.floor(place), 1);
      const shade = ((node.func * 7) % 11) * 1.6 - 8;
      const parts = stops[stop].map(
        (from, i) => +from + (+stops[stop + 1][i] - +from) * (place - stop) + shade,
      );
      return `rgb(${parts.join(" ")})`;
    };
  }

  draw() {
    const fullHeight = Math.max(this.rows.length, 4) * FLAME_ROW;
    const view = beginScrolledDrawing(this.canvas, fullHeight, FLAME_VIEW_HEIGHT);
    const { pen, top } = view,
      colorOf = this.palette(),
      ink = themeValue("ink");
    this.scrolled = top;
    const first = Math.floor(top / FLAME_ROW);
    for (const { node, x, width } of this.rows
      .slice(first, first + Math.ceil(view.height / FLAME_ROW) + 1)
      .flat()) {
      const y = node.depth * FLAME_ROW - top,
        drawn = Math.max(width - 1, 0.5);
      pen.globalAlpha = node.depth < this.zoomed.depth ? 0.55 : 1;
      pen.fillStyle = colorOf(node);
      pen.fillRect(x, y, drawn, FLAME_ROW - 1);
      pen.fillStyle = pen.strokeStyle = ink;
      if (node.parent && node.func === this.choice.func && width > 4)
        pen.strokeRect(x + 0.5, y + 0.5, drawn - 1, FLAME_ROW - 2);
      const label = shorten(this.nameOf(node), (width - 10) / view.letterWidth);
      if (label) pen.fillText(label, x + 5, y + FLAME_ROW / 2);
    }
  }
}
