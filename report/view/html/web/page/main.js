// The heading, the controls, and the start.

/** @param {string[]} notes the most telling first */
function showNotes([first, ...rest]) {
  const notes = byId("notes");
  notes.hidden = !first;
  notes.children[0].append(first, rest.length ? element("b", "", ` and ${rest.length} more`) : "");
  notes.append(...rest.map((note) => element("p", "", note)));
}

/** @param {Profile} profile */
function showHeading(profile) {
  document.title = `${profile.title} · psample`;
  byId("title").textContent = profile.title;
  byId("facts").textContent = profile.facts.join(" · ");
  const present = new Set(profile.states.map((state) => state.activity));
  const words = {
    running: "running",
    disk: "uninterruptible",
    lock: "lock",
    stopped: "stopped",
    waiting: "waiting",
  };
  /** @type {[string, string][]} */
  const keys = ACTIVITIES.filter((one) => present.has(one)).map((one) => [one, words[one]]);
  SPAN_KINDS.forEach((kind, index) => {
    /** @type {(value: number, at: number) => boolean} */
    const isKind = (value, at) => at % SPAN.SIZE === SPAN.KIND && value === index;
    if (profile.threads.some(({ spans }) => spans.some(isKind))) keys.push([kind, kind]);
  });
  if (profile.stalls.list.some((stall) => !stall.mayBeIdle)) keys.push(["alarm", "stall"]);
  for (const [color, text] of keys) {
    const key = element("span", "key", text);
    key.style.setProperty("--key", `var(--${color})`);
    byId("legend").append(key);
  }
}

/** @param {Choice} choice */
function showSelection(choice) {
  const { range, threads, total, running, profile } = choice;
  byId("total").textContent = formatCount(total);
  byId("running").textContent = formatPercent(running, total);
  const tasks = new Set(choice.chosenThreads().map(({ task }) => task));
  byId("thread-count").textContent = formatCount(tasks.size);
  byId("duration").textContent = formatTime(range ? range[1] - range[0] : profile.duration);
  /** @type {(text: string, parts: Partial<View>) => HTMLElement} */
  const chip = (text, parts) =>
    Object.assign(element("button", "chip", shorten(text, 40)), {
      onclick: () => choice.set(parts),
    });
  const chips = [];
  if (range) chips.push(chip(formatRange(range), { range: null }));
  if (threads.size) {
    const text = threads.size === 1 ? [...threads][0].label : counted(threads.size, "thread");
    chips.push(chip(text, { threads: new Set(), threadText: "" }));
  }
  replaceKeepingFocus(byId("chips"), chips);
}

/** @param {Choice} choice */
function clearFilters(choice) {
  choice.set({
    state: "all",
    range: null,
    threads: new Set(),
    threadText: "",
    searchText: "",
    zoom: [],
    invertedZoom: [],
    callName: "",
    failedOnly: false,
    stall: -1,
  });
}

/** @param {Choice} choice */
function connectControls(choice) {
  const search = inputById("search");
  for (const state of STATE_FILTERS) {
    const button = byId(`state-${state}`);
    button.onclick = () => choice.set({ state });
    choice.on(["samples"], () => setPressed(button, choice.state === state));
  }
  search.oninput = () => choice.set({ searchText: search.value });
  choice.on(["view"], () => {
    search.value = choice.searchText;
    inputById("thread-search").value = choice.threadText;
  });
  choice.on(["samples"], () => showSelection(choice));
  choice.on(["samples", "search"], () => {
    const share = choice.matches && formatPercent(choice.matchedWeight(), choice.total);
    byId("matched").textContent = share ? `${share} matched` : "";
  });
  document.onkeydown = (event) => {
    if (isShortcut(event)) return;
    if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
      event.preventDefault();
      search.focus();
    } else if (event.key === "Escape") {
      clearFilters(choice);
    }
  };
  choice.on(["view", "layout"], hideTooltip);
  addEventListener("wheel", hideTooltip);
  window.onresize = () => choice.announce(["layout"]);
  matchMedia("(prefers-color-scheme: dark)").onchange = () => choice.announce(["layout"]);
}

function start() {
  const profile = loadProfile(),
    choice = new Choice(profile);
  document.body.classList.toggle("unsampled", !profile.states.length);
  document.body.classList.toggle("untimed", !profile.hasTimes);
  document.body.classList.toggle("stateless", !profile.hasStates);
  showHeading(profile);
  showNotes(profile.notes);
  showVerdict(choice);
  connectControls(choice);
  showInspector(choice);
  showChanges(choice);
  new Timeline(choice);
  showStalls(choice);
  showLocks(choice);
  new FlameGraph(choice);
  showFunctions(choice);
  showSpans(choice);
  followAddress(choice);
}

start();
