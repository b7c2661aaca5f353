// Elements, numbers and drawing. Names reach the page only as text nodes or canvas text.

/** @param {string} id */
function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {string} id */
const canvasById = (id) => /** @type {HTMLCanvasElement} */ (byId(id));
/** @param {string} id */
const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {KeyboardEvent} event */
const isShortcut = (event) => event.ctrlKey || event.metaKey || event.altKey;

/**
 * Makes an element act as a button does. A drag that selects its text is not a click.
 * @template {HTMLElement | SVGElement} Target
 * @param {Target} target
 * @param {() => void} action
 */
function actionable(target, action) {
  target.tabIndex = 0;
  target.onclick = (event) => {
    const selection = getSelection();
    event.stopPropagation();
    if (!selection || selection.isCollapsed || !target.contains(selection.anchorNode)) action();
  };
  target.onkeydown = (event) => {
    if (event.target !== target || isShortcut(event) || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    action();
  };
  return target;
}

/**
 * If the focus was among the old children, it goes to the same place among the new.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
function replaceKeepingFocus(parent, children) {
  const stops = () =>
    /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("[tabindex], button")]);
  const place = stops().findIndex((stop) => stop === document.activeElement);
  parent.replaceChildren(...children);
  if (place < 0) return;
  const after = stops();
  parent.tabIndex = -1;
  (after[Math.min(place, after.length - 1)] ?? parent).focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} button
 * @param {boolean} pressed
 */
const setPressed = (button, pressed) => button.setAttribute("aria-pressed", `${pressed}`);

/**
 * Scrolls a box no further than it takes to show a row.
 * @param {HTMLElement} box
 * @param {number} top
 * @param {number} height
 */
function scrollToShow(box, top, height) {
  box.scrollTop = clamp(box.scrollTop, top + height - box.clientHeight, top);
}

/** @type {(value: number, least: number, most: number) => number} */
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/**
 * A cell with a percentage over a bar of that length.
 * @param {number} part
 * @param {number} whole
 */
function shareCell(part, whole) {
  const cell = element("td", "number share", part ? formatPercent(part, whole) : "");
  cell.style.setProperty("--share", formatPercent(part, whole));
  return cell;
}

/**
 * @param {string} heading
 * @param {string[]} frames innermost first
 */
function stackElement(heading, frames) {
  const lines = frames.map((frame) => element("li", "", frame));
  return element("div", "stack", element("p", "", heading), element("ol", "", ...lines));
}

const COUNT_FORMAT = new Intl.NumberFormat("en-US");
/** @param {number} count */
const formatCount = (count) => COUNT_FORMAT.format(count);

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * @param {number} part
 * @param {number} whole
 */
const formatPercent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;

/**
 * @param {number} time microseconds
 * @param {number} [step] the smallest difference that must show
 */
function formatTime(time, step = time / 100) {
  const [size, unit] = time >= 1e6 ? [1e6, "s"] : time >= 1e3 ? [1e3, "ms"] : [1, "µs"];
  const decimals = Math.min(Math.max(Math.ceil(Math.log10(size / step) - 1e-9), 0), 9);
  return time ? `${(time / size).toFixed(decimals)} ${unit}` : "0";
}

/** @param {[number, number]} range */
const formatRange = (range) =>
  range.map((time) => formatTime(time, (range[1] - range[0]) / 100)).join(" to ");

/** @param {string} name a custom property of the style sheet, without its dashes */
const themeValue = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/**
 * Clears a canvas and gives it this height, at the screen's resolution.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
function beginDrawing(canvas, height) {
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${themeValue("mono")}`;
  pen.textBaseline = "middle";
  return { pen, width, letterWidth: pen.measureText("m").width };
}

/**
 * @param {string} text
 * @param {number} room in letters
 */
function shorten(text, room) {
  if (text.length <= room) return text;
  return room < 3 ? "" : `${text.slice(0, Math.floor(room) - 1)}…`;
}

/**
 * A canvas that stays in view inside a scrolling box and draws only the rows that show.
 * @param {HTMLCanvasElement} canvas
 * @param {number} fullHeight
 * @param {number} viewHeight the most to show at once
 */
function beginScrolledDrawing(canvas, fullHeight, viewHeight) {
  const content = /** @type {HTMLElement} */ (canvas.parentElement);
  const box = /** @type {HTMLElement} */ (content.parentElement);
  const height = Math.min(fullHeight, viewHeight);
  content.style.height = `${fullHeight}px`;
  box.style.height = `${height}px`;
  return { ...beginDrawing(canvas, height), height, top: box.scrollTop };
}
