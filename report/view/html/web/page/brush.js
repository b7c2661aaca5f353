// Choosing a range of time by dragging across a timeline canvas.

/** @param {number[] | null} edges its left and right, in the canvas */
function showBand(edges) {
  const band = byId("brush");
  band.hidden = !edges;
  if (!edges) return;
  band.style.left = `${edges[0]}px`;
  band.style.width = `${edges[1] - edges[0]}px`;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Choice} choice
 * @param {() => [number, number]} shownRange
 * @param {(event: MouseEvent) => void} onClick for a press that does not move
 */
function attachBrush(canvas, choice, shownRange, onClick) {
  /** @type {number | null} */
  let anchor = null;
  /** @param {MouseEvent} event */
  const edges = (event) =>
    [anchor ?? 0, event.offsetX]
      .map((x) => clamp(x, LABEL_WIDTH, canvas.clientWidth))
      .sort((a, b) => a - b);

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    anchor = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (anchor === null) return;
    const [left, right] = edges(event);
    showBand(right - left < 3 ? null : [left, right]);
  };
  canvas.onpointercancel = () => {
    anchor = null;
    showBand(null);
  };
  canvas.onpointerup = (event) => {
    if (anchor === null) return;
    const [left, right] = edges(event),
      [from, to] = shownRange();
    const pixel = (to - from) / (canvas.clientWidth - LABEL_WIDTH);
    const start = from + (left - LABEL_WIDTH) * pixel;
    anchor = null;
    showBand(null);
    if (right - left < 3) onClick(event);
    else choice.set({ range: rangeOf(start, start + (right - left) * pixel) });
  };
}
