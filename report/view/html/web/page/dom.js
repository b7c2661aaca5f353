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

/**
 * Makes an element act on a click and on Enter.
 * @template {HTMLElement | SVGElement} Target
 * @param {Target} target
 * @param {() => void} action
 */
function actionable(target, action) {
  target.tabIndex = 0;
  target.onclick = action;
  target.onkeydown = (event) => event.key === "Enter" && action();
  return target;
}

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

const COUNT_FORMAT = new Intl.NumberFormat("en-US");
/** @param {number} count */
const formatCount = (count) => COUNT_FORMAT.format(count);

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
 * Shows what `describe` says about the point under the mouse: a heading, then more lines.
 * @param {HTMLElement} target
 * @param {(x: number, y: number) => string[] | null} describe
 */
function attachTooltip(target, describe) {
  const tooltip = byId("tooltip");
  target.addEventListener("mouseleave", () => (tooltip.hidden = true));
  target.addEventListener("mousemove", (event) => {
    const lines = event.buttons ? null : describe(event.offsetX, event.offsetY);
    tooltip.hidden = !lines;
    if (!lines) return;
    tooltip.replaceChildren(...lines.map((line) => element("div", "", shorten(line, 400))));
    const { clientWidth, clientHeight } = document.documentElement;
    const fitsBelow = event.clientY + 20 + tooltip.offsetHeight < clientHeight;
    const left = Math.min(event.clientX + 12, clientWidth - tooltip.offsetWidth - 8);
    tooltip.style.left = `${Math.max(left, 0)}px`;
    tooltip.style.top = `${event.clientY + (fitsBelow ? 16 : -8 - tooltip.offsetHeight)}px`;
  });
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
