// Choosing a range of time by dragging across a timeline canvas.

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Choice} choice
 * @param {() => [number, number]} shownRange
 * @param {(event: MouseEvent) => void} onClick for a press that does not move
 */
function attachBrush(canvas, choice, shownRange, onClick) {
  const band = byId("brush");
  /** @type {number | null} */
  let anchor = null;
  /** @param {MouseEvent} event */
  const edges = (event) =>
    [anchor ?? 0, event.offsetX]
      .map((x) => Math.min(Math.max(x, LABEL_WIDTH), canvas.clientWidth))
      .sort((a, b) => a - b);

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    anchor = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (anchor === null) return;
    const [left, right] = edges(event);
    band.hidden = right - left < 3;
    band.style.left = `${left}px`;
    band.style.width = `${right - left}px`;
  };
  canvas.onpointercancel = () => {
    anchor = null;
    band.hidden = true;
  };
  canvas.onpointerup = (event) => {
    if (anchor === null) return;
    const [left, right] = edges(event),
      [from, to] = shownRange();
    const pixel = (to - from) / (canvas.clientWidth - LABEL_WIDTH);
    const start = from + (left - LABEL_WIDTH) * pixel;
    anchor = null;
    band.hidden = true;
    if (right - left < 3) onClick(event);
    else choice.filter({ range: [start, start + Math.max((right - left) * pixel, 0.1)] });
  };
}
