// Zoom and search for the SVG that flamegraph.c writes. Without this script it is still a picture.

/**
 * @typedef {{group: Element, name: string, start: number, end: number, depth: number}} SvgFrame
 *   start and end are in samples
 */

const MARGIN = 12;
const LETTER_WIDTH = 6.7;

/** @param {string} id */
const part = (id) => /** @type {Element} */ (document.getElementById(id));

/** @returns {SvgFrame[]} callers before their callees */
function readFrames() {
  return [...part("frames").children].map((group) => {
    const [start, count, depth] = (group.getAttribute("data-place") ?? "").split(" ").map(Number);
    const name = (group.children[0].textContent ?? "").split("\n")[0];
    return { group, name, start, end: start + count, depth };
  });
}

/**
 * @param {SvgFrame[]} frames
 * @param {SvgFrame} zoomed
 */
function placeFrames(frames, zoomed) {
  const scale = (document.documentElement.clientWidth - 2 * MARGIN) / (zoomed.end - zoomed.start);
  for (const { group, name, start, end, depth } of frames) {
    const from = Math.max(start, zoomed.start),
      to = Math.min(end, zoomed.end);
    group.classList.toggle("hidden", to <= from);
    if (to <= from) continue;
    const [, box, label] = group.children;
    const x = MARGIN + (from - zoomed.start) * scale,
      width = (to - from) * scale;
    const room = Math.floor((width - 8) / LETTER_WIDTH);
    group.classList.toggle("outer", depth < zoomed.depth);
    box.setAttribute("x", `${x}`);
    box.setAttribute("width", `${width > 2 ? width - 1 : width}`);
    label.setAttribute("x", `${x + 4}`);
    label.textContent = name.length <= room ? name : room < 3 ? "" : `${name.slice(0, room - 1)}…`;
  }
}

/**
 * @param {SvgFrame[]} frames
 * @param {string} text
 */
function markFound(frames, text) {
  const finds = nameMatcher(text);
  let matched = 0,
    countedTo = 0;
  for (const frame of frames) {
    const found = text !== "" && frame.depth > 0 && finds(frame.name);
    frame.group.classList.toggle("found", found);
    if (!found || frame.start < countedTo) continue;
    matched += frame.end - frame.start;
    countedTo = frame.end;
  }
  part("matched").textContent = text && `${((100 * matched) / frames[0].end).toFixed(1)}% matched`;
}

function addSearchBox() {
  const holder = document.createElementNS("http://www.w3.org/2000/svg", "foreignObject");
  const input = /** @type {HTMLInputElement} */ (
    document.createElementNS("http://www.w3.org/1999/xhtml", "input")
  );
  Object.assign(input, { id: "search", type: "search", placeholder: "Search" });
  const place = {
    x: "100%",
    y: 10,
    width: 220,
    height: 28,
    transform: `translate(${-220 - MARGIN})`,
  };
  for (const [name, value] of Object.entries(place)) holder.setAttribute(name, `${value}`);
  holder.append(input);
  document.documentElement.append(holder);
  return input;
}

function start() {
  const frames = readFrames(),
    search = addSearchBox();
  const byGroup = new Map(frames.map((frame) => [frame.group, frame]));
  let zoomed = frames[0];
  /** @param {Event} event */
  const frameOf = (event) =>
    byGroup.get(/** @type {Element} */ (event.target).parentElement ?? search);
  /** @param {SvgFrame} frame */
  const zoom = (frame) => placeFrames(frames, (zoomed = frame));

  document.documentElement.setAttribute("width", "100%");
  document.documentElement.removeAttribute("viewBox");
  window.onresize = () => zoom(zoomed);
  search.oninput = () => markFound(frames, search.value);
  part("frames").addEventListener("click", (event) => zoom(frameOf(event) ?? zoomed));
  document.addEventListener("mouseover", (event) => {
    const tip = frameOf(event)?.group.children[0].textContent;
    part("details").textContent = tip?.replace("\n", "  ") ?? "";
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    } else if (event.key === "Escape") {
      markFound(frames, (search.value = ""));
      zoom(frames[0]);
    }
  });
  zoom(zoomed);
}

start();
