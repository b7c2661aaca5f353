// The verdict, and the graph of who waits for whom: waiters on the left, holders to their right.

const WAIT_NODE = { WIDTH: 230, HEIGHT: 46, COLUMN: 400, ROW: 62, MARGIN: 30 };
const CERTAINTIES = {
  proved: "The recording shows this directly.",
  inferred: "A part of this was deduced, and is not recorded anywhere.",
  suspected: "This is how it looks, but a healthy program can look the same.",
};

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, `${value}`);
  made.append(...children);
  return made;
}

/**
 * Puts each node one column right of its last waiter, leaving out the edge that closes a cycle.
 * @param {Verdict} verdict
 */
function placeWaitNodes({ nodes, edges }) {
  const seen = new Set();
  /** @type {number[]} waiters before holders */
  const order = [];
  /** @param {number} node */
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    for (const edge of edges) if (edge.from === node) visit(edge.to);
    order.unshift(node);
  };
  for (const node of [...nodes.keys()]) if (!edges.some((edge) => edge.to === node)) visit(node);
  for (const node of nodes.keys()) visit(node);
  const columns = nodes.map(() => 0);
  for (const node of order)
    for (const { from, to } of edges)
      if (from === node && order.indexOf(to) > order.indexOf(from))
        columns[to] = Math.max(columns[to], columns[from] + 1);
  /** @type {number[]} by column */
  const rows = [];
  return columns.map((column) => {
    rows[column] = (rows[column] ?? -1) + 1;
    return { x: 2 + column * WAIT_NODE.COLUMN, y: 2 + rows[column] * WAIT_NODE.ROW };
  });
}

/**
 * @param {WaitEdge} edge
 * @param {{x: number, y: number}[]} places
 * @param {number} floor the height at which an edge that goes back passes under the nodes
 */
function drawWaitEdge(edge, places, floor) {
  const { WIDTH, HEIGHT } = WAIT_NODE,
    from = places[edge.from],
    to = places[edge.to];
  const forward = to.x > from.x;
  const [x1, y1] = forward
    ? [from.x + WIDTH, from.y + HEIGHT / 2]
    : [from.x + WIDTH * 0.7, from.y + HEIGHT];
  const [x2, y2] = forward
    ? [to.x - 2, to.y + HEIGHT / 2]
    : [to.x + WIDTH * 0.3, to.y + HEIGHT + 2];
  const path = forward
    ? `M${x1} ${y1}H${x2 - 40}C${x2 - 20} ${y1} ${x2 - 28} ${y2} ${x2 - 8} ${y2}`
    : `M${x1} ${y1}V${floor - 8}q0 8 -8 8H${x2 + 8}q-8 0 -8 -8V${y2 + 8}`;
  const head = forward ? `M${x2} ${y2}l-9 -4.5v9z` : `M${x2} ${y2}l-4.5 9h9z`;
  const label = forward
    ? { x: x1 + 8, y: y1 - 7, "text-anchor": "start" }
    : { x: (x1 + x2) / 2, y: floor + 14, "text-anchor": "middle" };
  const note = forward ? { ...label, y: y1 + 15 } : { x: x1 + 6, y: floor - 4 };
  return svgElement(
    "g",
    { class: `wait-edge${edge.cycle ? " cycle" : ""}${edge.inferred ? " inferred" : ""}` },
    svgElement("title", {}, edge.label),
    svgElement("path", { d: path, class: "shaft" }),
    svgElement("path", { d: head }),
    svgElement("text", label, shorten(edge.label, forward ? 23 : 50)),
    edge.inferred ? svgElement("text", note, "inferred") : "",
  );
}

/**
 * @param {Choice} choice
 * @param {WaitNode} node
 * @param {{x: number, y: number}} place
 */
function drawWaitNode(choice, node, { x, y }) {
  const drawn = svgElement(
    "g",
    { class: `wait-node ${node.kind}`, transform: `translate(${x} ${y})` },
    svgElement("title", {}, `${node.label}\n${node.detail}`),
    svgElement("rect", { width: WAIT_NODE.WIDTH, height: WAIT_NODE.HEIGHT, rx: 7 }),
    svgElement("text", { x: 10, y: 19, class: "label" }, shorten(node.label, 29)),
    svgElement("text", { x: 10, y: 35 }, shorten(node.detail, 32)),
  );
  const threads = new Set(node.threads.map((index) => choice.profile.threads[index]));
  return actionable(drawn, () => {
    byId("wait-stack").replaceChildren(stackElement(node.wait, node.frames));
    if (threads.size) choice.set({ threads, threadText: "" });
    choice.offer(waitingFunction(choice.profile, node));
  });
}

/** @param {Choice} choice */
function showVerdict(choice) {
  const { verdict } = choice.profile;
  if (!verdict) return;
  byId("verdict").hidden = false;
  byId("verdict").classList.toggle("alarming", verdict.alarming);
  byId("verdict-name").textContent = verdict.title.toLowerCase();
  if (verdict.certainty) {
    const title = CERTAINTIES[verdict.certainty];
    Object.assign(byId("certainty"), { hidden: false, textContent: verdict.certainty, title });
  }
  byId("verdict-text").textContent = verdict.text;
  if (!verdict.nodes.length) return;
  const places = placeWaitNodes(verdict);
  const bottom = Math.max(...places.map((place) => place.y)) + WAIT_NODE.HEIGHT;
  let floor = bottom;
  const edges = verdict.edges.map((edge) => {
    if (places[edge.to].x <= places[edge.from].x) floor += floor === bottom ? 22 : WAIT_NODE.MARGIN;
    return drawWaitEdge(edge, places, floor);
  });
  const nodes = verdict.nodes.map((node, index) => drawWaitNode(choice, node, places[index]));
  const width = Math.max(...places.map((place) => place.x)) + WAIT_NODE.WIDTH + 2;
  byId("waits").append(
    svgElement("svg", { width, height: floor + (floor > bottom ? 20 : 2) }, ...edges, ...nodes),
  );
  if (verdict.omitted)
    byId("waits").append(
      element("p", "hint", `${formatCount(verdict.omitted)} more are not drawn.`),
    );
}
