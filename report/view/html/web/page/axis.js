// A scale of time, as wide as the part of a timeline that follows its labels.

/**
 * @param {string} id
 * @param {string} title
 * @param {[number, number]} range
 * @param {number} columns
 */
function showAxis(id, title, [from, to], columns) {
  const least = ((to - from) * 90) / columns;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((times) => times * power >= least) ?? 10);
  const first = Math.ceil(from / step),
    ticks = [];
  for (let i = 0; i < columns && (first + i) * step < to; i++) {
    const time = (first + i) * step,
      x = ((time - from) / (to - from)) * columns;
    const tick = element("span", "tick", formatTime(time, step));
    tick.style.left = `${Math.round(LABEL_WIDTH + x)}px`;
    if (x + 7 * (tick.textContent ?? "").length < columns) ticks.push(tick);
  }
  byId(id).replaceChildren(title, ...ticks);
}
