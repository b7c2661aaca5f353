// Locks and stalls: a table of each, over the stacks of its chosen row.

const CONTENTION_PAGE = 5;

/**
 * @param {string} title
 * @param {Party[]} parties
 * @param {number} whole
 */
function partiesElement(title, parties, whole) {
  const stacks = parties.map(({ time, text, frames }) =>
    stackElement(`${formatTime(time)} (${formatPercent(time, whole)}): ${text}`, frames),
  );
  return element("div", "", element("h3", "", title), ...stacks);
}

/**
 * @param {string} id of the panel
 * @param {{count: number, list: unknown[]}} findings
 * @param {string} hint
 */
function showFindingsPanel(id, { count, list }, hint) {
  byId(`${id}-panel`).hidden = false;
  const number = count > list.length ? `${list.length} of ${formatCount(count)}` : `${count}`;
  byId(`${id}-count`).textContent = count ? `${number} in the whole recording, ${hint}` : "";
}

/** @param {Choice} choice */
function showLocks(choice) {
  const { locks } = choice.profile;
  if (!locks) return;
  showFindingsPanel("locks", locks, "the costliest first; click for holders and waiters");
  byId("locks-headline").textContent = locks.headline;
  /** @type {Column<ContendedLock>[]} */
  const columns = [
    numberColumn("Waited", (lock) => lock.time, formatTime),
    minor(numberColumn("Threads", (lock) => lock.threads, formatCount)),
    textColumn("Lock", "prose", (lock) => lock.name),
    textColumn("Holder mostly in", "prose", (lock) => lock.culprit),
  ];
  const table = new SortableTable(choice, "locks", columns, "-Waited", {
    pick: (lock) => {
      const index = locks.list.indexOf(lock);
      choice.set({ lock: index === choice.lock ? -1 : index });
    },
    classOf: (lock) => (lock === locks.list[choice.lock] ? "picked" : ""),
    page: CONTENTION_PAGE,
  });
  choice.on(["findings"], () => {
    const lock = locks.list[choice.lock];
    table.show(locks.list);
    byId("lock-stacks").replaceChildren();
    if (!lock) return;
    byId("lock-stacks").append(
      partiesElement("While threads waited, it was held by", lock.holders, lock.time),
      partiesElement("Waiting were", lock.waiters, lock.time),
    );
  });
}

/** @param {Choice} choice */
function showStalls(choice) {
  const { stalls, threads } = choice.profile;
  if (!stalls.count) return;
  showFindingsPanel("stalls", stalls, "the most unusual first; click to see one on the timeline");
  /** @type {Column<Stall>[]} */
  const columns = [
    {
      ...numberColumn("Start", (stall) => stall.start, formatTime),
      cell: ({ start }) => `${(start / 1e6).toFixed(3)} s`,
    },
    numberColumn("Length", (stall) => stall.duration, formatTime),
    minor(textColumn("Thread", "module", (stall) => threads[stall.thread].label)),
    textColumn("What", "prose", (stall) => stall.text),
  ];
  const table = new SortableTable(choice, "stalls", columns, "", {
    pick: (stall) => {
      choice.set({ stall: stalls.list.indexOf(stall) });
      showOnTimeline(choice, { ...stall, thread: threads[stall.thread] });
    },
    classOf: (stall) => (stall === stalls.list[choice.stall] ? "picked" : ""),
    page: CONTENTION_PAGE,
  });
  choice.on(["findings"], () => {
    const stall = stalls.list[choice.stall];
    table.show(stalls.list);
    byId("stall-stacks").replaceChildren();
    if (!stall) return;
    const { thread, text, frames, holders, duration } = stall;
    byId("stall-stacks").append(
      element("div", "", element("h3", "", threads[thread].label), stackElement(text, frames)),
      holders.length ? partiesElement("Held by", holders, duration) : "",
    );
  });
}
