// The view, kept in the address after the #, so that it outlasts a reload and can be passed on.

/**
 * "0-2,7" for 0, 1, 2 and 7.
 * @param {number[]} indexes ascending
 */
function joinIndexes(indexes) {
  let text = "";
  indexes.forEach((index, at) => {
    if (indexes[at - 1] !== index - 1) text += `${at ? "," : ""}${index}`;
    else if (indexes[at + 1] !== index + 1) text += `-${index}`;
  });
  return text;
}

/**
 * @param {string} text as joinIndexes writes it
 * @param {Thread[]} threads
 */
function parseThreads(text, threads) {
  const pieces = [...text.matchAll(/(\d+)(?:-(\d+))?/g)];
  return new Set(pieces.flatMap(([, first, last]) => threads.slice(+first, +(last ?? first) + 1)));
}

/**
 * @param {string} text two times in microseconds
 * @param {number} duration
 * @returns {[number, number] | null}
 */
function parseRange(text, duration) {
  const [from, to] = text.split(",").map(Number);
  return from >= 0 && from <= duration && to - from >= SHORTEST_RANGE / 2 && to < Infinity
    ? [from, to]
    : null;
}

/**
 * What is as in the opening view is left out.
 * @param {Choice} choice
 */
function addressOf(choice) {
  const { profile, opening } = choice;
  const parts = {
    state: choice.state === "all" ? "" : choice.state,
    range: choice.range?.map((time) => +time.toFixed(3)).join(),
    threads: joinIndexes(profile.threads.flatMap((t, at) => (choice.threads.has(t) ? [at] : []))),
    "thread-search": choice.threadText,
    search: choice.searchText,
    invert: choice.inverted && "1",
    zoom: choice.zoom.join(),
    "inverted-zoom": choice.invertedZoom.join(),
    colors: choice.colorsChanges !== opening.colorsChanges && "states",
    function: choice.func !== opening.func && `${choice.func}`,
    inspector: choice.inspector === "auto" ? "" : choice.inspector,
    call: choice.callName,
    failed: choice.failedOnly && "1",
    changes: choice.changesOf === "self" ? "" : choice.changesOf,
    lock: choice.lock !== opening.lock && `${choice.lock}`,
    stall: choice.stall >= 0 && `${choice.stall}`,
    sort: Object.entries(choice.sorts)
      .map((entry) => entry.join("."))
      .join(),
  };
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parts)) if (value) query.set(name, value);
  return `${query}`.replace(/%2C/g, ",");
}

/**
 * Anyone can edit an address, so what makes no sense is taken as not given.
 * @param {string} address
 * @param {Choice} choice
 * @returns {View}
 */
function viewOf(address, { profile, opening }) {
  const query = new URLSearchParams(address);
  /** @param {string} name */
  const text = (name) => query.get(name) ?? "";
  /** @type {<Word extends string>(name: string, words: Word[]) => Word} the first by default */
  const oneOf = (name, words) => words.find((word) => word === text(name)) ?? words[0];
  /** @param {string} name */
  const functions = (name) =>
    (text(name).match(/\d+/g) ?? []).map(Number).filter((func) => profile.functions[func]);
  /** @param {string} name */
  const index = (name) => (/^-?\d+$/.test(text(name)) ? +text(name) : null);
  return {
    state: profile.hasStates ? oneOf("state", STATE_FILTERS) : "all",
    range: parseRange(text("range"), profile.duration),
    threads: parseThreads(text("threads"), profile.threads),
    threadText: text("thread-search"),
    searchText: text("search"),
    inverted: query.has("invert"),
    zoom: functions("zoom"),
    invertedZoom: functions("inverted-zoom"),
    colorsChanges: opening.colorsChanges && !query.has("colors"),
    func: functions("function")[0] ?? opening.func,
    inspector: oneOf("inspector", ["auto", "open", "closed"]),
    callName: text("call"),
    failedOnly: query.has("failed"),
    changesOf: oneOf("changes", ["self", "total"]),
    lock: index("lock") ?? opening.lock,
    stall: index("stall") ?? -1,
    sorts: Object.fromEntries(
      [...text("sort").matchAll(/(\w+)\.([^,]+)/g)].map(([, table, order]) => [table, order]),
    ),
  };
}

/**
 * Shows the address's view, and from then on makes each action a step of the browser's history.
 * @param {Choice} choice
 */
function followAddress(choice) {
  let written = "",
    keyIsHeld = false;
  /** @type {Element | null} the box whose typing made the latest step */
  let typedIn = null;
  const read = () => {
    choice.set(viewOf(location.hash.slice(1), choice));
    written = addressOf(choice);
    typedIn = null;
  };
  const write = () => {
    // Browsers ignore a flood of steps, which a repeating key would make.
    if (keyIsHeld || addressOf(choice) === written) return;
    written = addressOf(choice);
    const box = document.activeElement instanceof HTMLInputElement ? document.activeElement : null;
    history[box && box === typedIn ? "replaceState" : "pushState"](null, "", `#${written}`);
    typedIn = box?.value ? box : null;
  };
  // One action may set several things.
  choice.on(["view"], () => queueMicrotask(write));
  addEventListener("keydown", (event) => (keyIsHeld = event.repeat), true);
  for (const type of ["keyup", "blur"])
    addEventListener(type, () => {
      keyIsHeld = false;
      write();
    });
  addEventListener("popstate", read);
  read();
}
