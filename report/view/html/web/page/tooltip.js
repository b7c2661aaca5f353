// Saying what is under the mouse, or under the keyboard's cursor, on a canvas.

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/**
 * @param {string[] | null} lines a heading, then more
 * @param {number} x in the window
 * @param {number} y
 */
function showTooltip(lines, x, y) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.replaceChildren(...lines.map((line) => element("div", "", shorten(line, 400))));
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = y + 20 + tooltip.offsetHeight < clientHeight;
  const left = Math.min(x + 12, clientWidth - tooltip.offsetWidth - 8);
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${y + (fitsBelow ? 16 : -16 - tooltip.offsetHeight)}px`;
}

/**
 * @param {HTMLElement} target
 * @param {(x: number, y: number) => string[] | null} describe
 */
function attachTooltip(target, describe) {
  target.addEventListener("mouseleave", hideTooltip);
  target.addEventListener("mousemove", ({ buttons, offsetX, offsetY, clientX, clientY }) =>
    showTooltip(buttons ? null : describe(offsetX, offsetY), clientX, clientY),
  );
}

/**
 * @typedef {object} CursorOwner
 * @property {(event: KeyboardEvent) => boolean} press false for a key that is left to the browser
 * @property {() => {x: number, y: number, lines: string[]}} cursor in the canvas
 * @property {(shown: boolean) => void} showCursor
 */

/**
 * Gives a canvas a cursor that shows while the keyboard is in use. data-keys names the keys.
 * @param {HTMLCanvasElement} canvas
 * @param {CursorOwner} owner
 */
function attachCursor(canvas, owner) {
  let shown = false;
  const describe = () => {
    if (!shown) return;
    const { x, y, lines } = owner.cursor(),
      box = canvas.getBoundingClientRect();
    showTooltip([...lines, canvas.dataset.keys ?? ""], box.x + x, box.y + y);
  };
  /** @param {boolean} wanted */
  const show = (wanted) => {
    if (!wanted && !shown) return;
    owner.showCursor((shown = wanted));
    hideTooltip();
    describe();
  };
  canvas.addEventListener("focus", () => show(canvas.matches(":focus-visible")));
  canvas.addEventListener("blur", () => show(false));
  canvas.addEventListener("pointerdown", () => show(false));
  canvas.addEventListener("keydown", (event) => {
    if (isShortcut(event) || !owner.press(event)) return;
    event.preventDefault();
    show(true);
  });
  addEventListener("scroll", describe, true);
}
