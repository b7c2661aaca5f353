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
  /** @type {(text: string, remove: () => void) => HTMLElement} */
  const chip = (text, remove) => actionable(element("button", "chip", shorten(text, 40)), remove);
  const chips = [];
  if (range) {
    const ends = range.map((time) => formatTime(time, (range[1] - range[0]) / 100));
    chips.push(chip(ends.join(" to "), () => choice.filter({ range: null })));
  }
  if (threads.size) {
    const text =
      threads.size === 1 ? [...threads][0].label : `${formatCount(threads.size)} threads`;
    chips.push(chip(text, () => choice.filter({ threads: new Set() })));
  }
  byId("chips").replaceChildren(...chips);
}

/** @param {Choice} choice */
function connectControls(choice) {
  const search = inputById("search");
  for (const state of /** @type {StateFilter[]} */ (["all", "running", "blocked"])) {
    const button = byId(`state-${state}`);
    button.onclick = () => choice.filter({ state });
    choice.on(["samples"], () => button.setAttribute("aria-pressed", `${choice.state === state}`));
  }
  search.oninput = () => choice.search(search.value);
  choice.on(["samples"], () => showSelection(choice));
  choice.on(["samples", "search"], () => {
    const share = choice.matches && formatPercent(choice.matchedWeight(), choice.total);
    byId("matched").textContent = share ? `${share} matched` : "";
  });
  document.onkeydown = (event) => {
    if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
      event.preventDefault();
      search.focus();
    } else if (event.key === "Escape") {
      choice.search((search.value = inputById("thread-search").value = ""));
      inputById("thread-search").dispatchEvent(new Event("input"));
      choice.filter({ state: "all", range: null });
      byId("unzoom").click();
    }
  };
  window.onresize = () => choice.announce("layout");
  matchMedia("(prefers-color-scheme: dark)").onchange = () => choice.announce("layout");
}

function start() {
  const profile = loadProfile(),
    choice = new Choice(profile);
  const sampled = profile.states.length > 0;
  document.body.classList.toggle("unsampled", !sampled);
  byId("spans-panel").hidden = !profile.texts.length;
  showHeading(profile);
  showNotes(profile.notes);
  showVerdict(choice);
  connectControls(choice);
  new Timeline(choice);
  new FlameGraph(choice);
  showFunctions(choice);
  showSpans(choice);
  showInspector(choice);
  choice.filter({});
  if (sampled) choice.inspect(mostTellingFunction(choice));
}

start();
