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

/**
 * @template {"input" | "button"} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} properties
 * @param {number} width
 * @param {number} right how far its right edge is from the picture's
 */
function addControl(tag, properties, width, right) {
  const holder = document.createElementNS("http://www.w3.org/2000/svg", "foreignObject");
  const control = /** @type {HTMLElementTagNameMap[Tag]} */ (
    document.createElementNS("http://www.w3.org/1999/xhtml", tag)
  );
  const place = { x: "100%", y: 10, width, height: 28, transform: `translate(${-width - right})` };
  for (const [name, value] of Object.entries(place)) holder.setAttribute(name, `${value}`);
  holder.append(Object.assign(control, properties));
  part("frames").before(holder);
  return control;
}

/**
 * The frame that an arrow key leads to, among those that show. Callees are above their caller.
 * @param {SvgFrame[]} frames
 * @param {SvgFrame} from
 * @param {string} key
 */
function neighbourOf(frames, from, key) {
  /** @param {number} depth */
  const row = (depth) =>
    frames.filter((frame) => frame.depth === depth && !frame.group.classList.contains("hidden"));
  /** @param {SvgFrame} frame */
  const overlaps = (frame) => frame.start < from.end && frame.end > from.start;
  if (key === "ArrowUp") return row(from.depth + 1).find(overlaps);
  if (key === "ArrowDown") return row(from.depth - 1).find(overlaps);
  const beside = row(from.depth);
  return beside[beside.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)];
}

/** @param {SvgFrame | undefined} frame */
function showDetails(frame) {
  part("details").textContent = frame?.group.children[0].textContent?.replace("\n", "  ") ?? "";
}

/**
 * One frame at a time is a stop of Tab, and the arrow keys move the focus from there.
 * @param {SvgFrame[]} frames
 * @param {(frame: SvgFrame) => void} zoom
 * @returns {(frame: SvgFrame) => void} makes another frame that stop
 */
function connectKeys(frames, zoom) {
  let current = frames[0];
  /** @param {SvgFrame} frame */
  const moveTo = (frame) => {
    const old = current.group;
    (current = frame).group.setAttribute("tabindex", "0");
    if (document.activeElement === old) /** @type {SVGElement} */ (frame.group).focus();
    if (old !== frame.group) old.removeAttribute("tabindex");
  };
  document.addEventListener("focusin", ({ target }) => {
    if (target === current.group) showDetails(current);
  });
  document.addEventListener("keydown", (event) => {
    const { key, target, ctrlKey, altKey, metaKey } = event;
    if (target !== current.group || ctrlKey || altKey || metaKey) return;
    if (key.startsWith("Arrow")) moveTo(neighbourOf(frames, current, key) ?? current);
    else if (key === "Enter" || key === " ") zoom(current);
    else return;
    event.preventDefault();
  });
  return moveTo;
}

function start() {
  const frames = readFrames();
  const reset = addControl("button", { id: "reset", textContent: "Reset" }, 64, MARGIN + 166);
  const search = addControl(
    "input",
    { id: "search", type: "search", placeholder: "Search", autocomplete: "off" },
    160,
    MARGIN,
  );
  const byGroup = new Map(frames.map((frame) => [frame.group, frame]));
  let zoomed = frames[0];
  /** @param {Event} event */
  const frameOf = (event) =>
    byGroup.get(/** @type {Element} */ (event.target).parentElement ?? search);
  // The view is kept in the address, and drawn from there.
  const show = () => {
    const view = new URLSearchParams(location.hash.slice(1));
    zoomed = frames[Number(view.get("zoom"))] ?? frames[0];
    search.value = view.get("search") ?? "";
    reset.disabled = zoomed === frames[0] && !search.value;
    placeFrames(frames, zoomed);
    markFound(frames, search.value);
    moveCursor(zoomed);
  };
  /** @type {(frame: SvgFrame, text: string) => void} */
  const go = (frame, text) => {
    const view = new URLSearchParams({ zoom: `${frames.indexOf(frame)}`, search: text });
    history[frame === zoomed ? "replaceState" : "pushState"](null, "", `#${view}`);
    show();
  };
  const moveCursor = connectKeys(frames, (frame) => go(frame, search.value));

  document.documentElement.setAttribute("width", "100%");
  document.documentElement.removeAttribute("viewBox");
  window.onresize = () => placeFrames(frames, zoomed);
  window.onpopstate = show;
  search.oninput = () => go(zoomed, search.value);
  reset.onclick = () => go(frames[0], "");
  part("frames").addEventListener("click", (event) => go(frameOf(event) ?? zoomed, search.value));
  document.addEventListener("mouseover", (event) => showDetails(frameOf(event)));
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    } else if (event.key === "Escape") {
      reset.click();
    }
  });
  show();
}

start();
