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

/** @param {FlameNode} node */
function flamePath(node) {
  const path = [];
  for (let at = node; at.parent; at = at.parent) path.unshift(at.func);
  return path;
}

/** @implements {CursorOwner} */
class FlameGraph {
  /** @param {Choice} choice */
  constructor(choice) {
    this.choice = choice;
    this.canvas = canvasById("flame");
    this.strengths = changeStrengths(choice.profile);
    this.zoomed = this.makeRoot();
    /** @type {FlameBox[][]} by depth */
    this.rows = [];
    this.scrolled = 0;
    /** Where the keyboard's cursor is. */
    this.current = this.zoomed;
    this.cursorShows = false;

    choice.on(["samples", "flame"], () => this.rebuild());
    choice.on(["search", "function"], () => this.draw());
    choice.on(["layout"], () => this.layOut());
    byId("flame-box").onscroll = () => this.draw();
    byId("unzoom").onclick = () => {
      choice.set({ zoom: [], invertedZoom: [] });
      byId("invert").focus();
    };
    connectToggle(choice, "invert", "inverted");
    connectToggle(choice, "color-changes", "colorsChanges");
    this.canvas.onclick = (event) => {
      const node = this.nodeAt(event.offsetX, event.offsetY);
      if (node) this.zoomTo(node);
    };
    attachTooltip(this.canvas, (x, y) => {
      const node = this.nodeAt(x, y);
      return node ? this.describe(node) : null;
    });
    attachCursor(this.canvas, this);
  }

  /** The zoom of the graph that does not show, which limits this one to the same samples. */
  otherZoom() {
    return this.choice.inverted ? this.choice.zoom : this.choice.invertedZoom;
  }

  /** @returns {FlameNode} */
  makeRoot() {
    const { profile, inverted, weights, runningWeights } = this.choice,
      path = this.otherZoom();
    /** @param {number} stack */
    const followsPath = (stack) => {
      const functions = functionsOf(profile, stack),
        last = functions.length - 1;
      return path.every((func, depth) => functions[inverted ? depth : last - depth] === func);
    };
    const stacks = path.length ? this.choice.stacks.filter(followsPath) : this.choice.stacks;
    const [weight, running] = [weights, runningWeights].map((byStack) =>
      stacks.reduce((sum, stack) => sum + byStack[stack], 0),
    );
    return { func: -1, depth: 0, weight, running, stacks, parent: null, children: null };
  }

  /** @param {FlameNode} parent */
  childrenOf(parent) {
    if (parent.children) return parent.children;
    const { weights, runningWeights, profile, inverted } = this.choice;
    /** @type {Map<number, FlameNode>} */
    const children = new Map();
    for (const stack of parent.stacks) {
      const start = profile.stackStart[stack],
        end = profile.stackStart[stack + 1];
      if (parent.depth >= end - start) continue;
      const at = inverted ? end - 1 - parent.depth : start + parent.depth;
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

  /** Follows the zoom as far as its functions still have samples. */
  rebuild() {
    const { inverted, zoom, invertedZoom, colorsChanges, profile } = this.choice;
    let node = this.makeRoot();
    for (const func of inverted ? invertedZoom : zoom) {
      const child = this.childrenOf(node).find((other) => other.func === func);
      if (!child) break;
      node = child;
    }
    this.current = this.zoomed = node;
    byId("unzoom").hidden = !zoom.length && !invertedZoom.length;
    const states = profile.hasStates ? "warm is running, cool is blocked; " : "";
    byId("flame-colors").textContent = colorsChanges
      ? "red is a function that grew, under all its callers together; blue shrank; "
      : states;
    this.layOut();
    scrollToShow(byId("flame-box"), node.depth * FLAME_ROW, 2 * FLAME_ROW);
  }

  /** @param {FlameNode} node */
  zoomTo(node) {
    const { choice } = this,
      path = flamePath(node);
    if (!node.parent) choice.set({ zoom: [], invertedZoom: [] });
    else choice.set(choice.inverted ? { invertedZoom: path } : { zoom: path });
    choice.offer(node.func);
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

  layOut() {
    const { zoomed } = this;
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

  /** The box of the keyboard's cursor, which a narrower window may have taken away. */
  currentBox() {
    const box = this.rows[this.current.depth]?.find(({ node }) => node === this.current);
    return box ?? this.rows[this.zoomed.depth][0];
  }

  /** @param {KeyboardEvent} event */
  press({ key }) {
    const box = this.currentBox(),
      { node } = box,
      row = this.rows[node.depth];
    /** @type {Record<string, FlameNode | null | undefined>} */
    const targets = {
      ArrowUp: node.parent,
      ArrowDown: this.rows[node.depth + 1]?.find((below) => below.node.parent === node)?.node,
      ArrowLeft: row[row.indexOf(box) - 1]?.node,
      ArrowRight: row[row.indexOf(box) + 1]?.node,
    };
    if (key in targets) this.current = targets[key] ?? node;
    else if (key === "Enter" || key === " ") this.zoomTo(node);
    else return false;
    return true;
  }

  cursor() {
    const { node, x } = this.currentBox();
    return { x, y: (node.depth + 0.5) * FLAME_ROW - this.scrolled, lines: this.describe(node) };
  }

  /** @param {boolean} shown */
  showCursor(shown) {
    this.cursorShows = shown;
    if (shown) scrollToShow(byId("flame-box"), this.currentBox().node.depth * FLAME_ROW, FLAME_ROW);
    this.draw();
  }

  /** @param {FlameNode} node */
  nameOf(node) {
    const { profile, inverted } = this.choice;
    if (node.parent) return profile.functions[node.func].name;
    if (!node.weight) return "no samples in this selection";
    const names = this.otherZoom().map((func) => profile.functions[func].name);
    if (!names.length) return "all";
    return inverted ? `all under ${names.pop()}` : `all that ends in ${names.join(" < ")}`;
  }

  /** @param {FlameNode} node */
  describe(node) {
    const { profile, total } = this.choice;
    return [
      this.nameOf(node),
      `${counted(node.weight, "sample")} · ${formatPercent(node.weight, total)} of all` +
        (profile.hasStates ? ` · ${formatPercent(node.running, node.weight)} running` : ""),
      node.parent ? profile.functions[node.func].module : "",
    ];
  }

  /**
   * Warm where it ran and cool where it was blocked, in a shade that tells neighbours apart. Or
   * red where it grew and blue where it shrank.
   * @returns {(node: FlameNode) => string}
   */
  palette() {
    const { matches, colorsChanges } = this.choice;
    const names = colorsChanges ? ["shrunk", "same", "grown"] : ["cool", "mixed", "warm"];
    const stops = names.map((name) => themeValue(`flame-${name}`).split(" "));
    const found = themeValue("found"),
      plain = themeValue("line");
    return (node) => {
      if (!node.parent) return plain;
      if (matches) return matches[node.func] ? found : plain;
      const place = colorsChanges
        ? 1 + this.strengths[node.func]
        : (2 * node.running) / node.weight;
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
    if (!this.cursorShows) return;
    const { node, x, width } = this.currentBox();
    Object.assign(pen, { globalAlpha: 1, lineWidth: 3, strokeStyle: themeValue("accent") });
    pen.strokeRect(x + 1, node.depth * FLAME_ROW - top + 1, Math.max(width - 3, 1), FLAME_ROW - 3);
  }
}
