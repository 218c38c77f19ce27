// The agent's watches, which are looked at before each line that has a check. Every call of a function has its own
// locals, so each has its own view of a watch. V8 does not tell calls apart, so they go by the height of the stack,
// and across an await by the promise that resumes them.
/* exported watcher */
function watcher(attempt, stackHeight, load) {
  const [MAX_READ_CALLS, MAX_CALLS] = [16, 20000];
  const watches = new Map();
  // The trail has the last line that was checked at each height.
  const [writes, trail] = [[], []];
  let height = 0;
  // For each promise, the line and the calls that made it. `job` has those of the promise whose turn it is.
  const makers = new WeakMap();
  let [job, hasLooked, stopHooks] = [];

  const runningAt = (watch, now) => watch.calls.findLast((call) => call.height === now);

  const hooks = {
    init(promise) {
      // The height that a look would find, which has one more frame: that of its condition.
      const now = hasLooked ? stackHeight() + 1 : -1;
      const place = trail.slice(0, now + 1).findLast(Boolean) ?? job?.place;
      const running = [...watches.values()].flatMap((watch) => runningAt(watch, now) ?? []);
      for (const call of running) call.mayWait = true;
      // A call that was resumed may wait again before it comes to another line.
      if (place) makers.set(promise, { place, calls: running.length > 0 ? running : (job?.calls ?? []) });
    },
    before(promise) {
      if (hasLooked) hooks.after();
      job = makers.get(promise);
      if (!job) return;
      trail.splice(0, Infinity, job.place);
      height = 0;
      job.height = job.calls.length > 0 && stackHeight() + 2;
    },
    after() {
      // What the last line of a turn wrote is not the doing of the next turn.
      if (hasLooked || job) look();
      for (const watch of watches.values()) if (watch.isLocal) leave(watch, 0, false);
      [job, hasLooked] = [];
    },
  };

  // A reader holds the variables that are on the stack as they were when it was made, and objects as they are.
  function readerOf(watch, evaluate) {
    try {
      return evaluate(watch.code);
    } catch (thrown) {
      return () => {
        throw thrown;
      };
    }
  }

  /** Marks the calls that a line at this height shows to have returned, or to be waiting. */
  function leave(watch, now, isOwn) {
    const hasLeft = (call) => call.height > now || (call.height === now && !isOwn);
    for (const call of watch.calls.filter(hasLeft)) {
      call.isOver = !watch.waits.includes(call.line);
      call.height = undefined;
    }
  }

  /** The call that has come to one of the function's own lines. */
  function callAt(watch, line, now, value) {
    const resumed = job?.height === now && job.calls.find((call) => !call.isOver && watch.calls.includes(call));
    if (resumed && (line !== watch.first || watch.opensWithLoop)) return resumed;
    const running = runningAt(watch, now);
    const mayHaveLooped = running && (running.line === line || (watch.opensWithLoop && value !== 'undefined'));
    const hasPaused = running?.mayWait && watch.waits.includes(running.line);
    const isNew = line === watch.first && (hasPaused || !mayHaveLooped);
    // Another generator may go on at the height where one has just returned.
    const hasEnded = running && watch.exits.includes(running.line) && running.value !== value;
    if (running && !isNew && !(watch.yields && (hasEnded || watch.waits.includes(running.line)))) return running;
    leave(watch, now, false);
    // A generator is resumed by a plain call, so it can be told only by its value.
    const isWaiting = (call) => call.height === undefined && !call.isOver;
    const suspects = watch.yields && !isNew ? watch.calls.filter(isWaiting) : [];
    const same = suspects.find((call) => call.value === value);
    if (same) return same;
    if (suspects.some((call) => call.isUnsure || call.value !== suspects[0].value)) {
      for (const call of suspects) call.isUnsure = true;
    }
    if (suspects.length > 0) return suspects[0];
    // Of those that have returned, the last that was watched stays so.
    const last = watch.calls.findLast((call) => call.isOver && call.isWatched);
    watch.calls = [...watch.calls.filter((call) => !call.isOver || call === last).slice(-MAX_CALLS), { value }];
    return watch.calls.at(-1);
  }

  function look(file, line, evaluate) {
    const now = stackHeight();
    for (const [id, watch] of watches) {
      const isOwn = file === watch.file && watch.lines.includes(line);
      const found = new Map();
      const note = (call, value, suspects) => {
        const known = call.value?.startsWith('<error: ReferenceError') ? '(unset)' : call.value;
        const [old, isLeftOver] = [call.isUnsure ? '(not known)' : known, call.isOver];
        // Calls that share an object see one change.
        const change = { id, suspects, old, new: value, isLeftOver, expression: watch.expression };
        if (call.isWatched && value !== call.value) found.set(`${old}\0${value}`, change);
        call.value = value;
      };
      if (file && watch.isLocal) leave(watch, now, isOwn);
      const lastLines = [trail[height], ...trail.slice(now, height).reverse()].filter(Boolean);
      const read = isOwn && readerOf(watch, evaluate);
      const value = read && attempt(read);
      const own = isOwn && (watch.isLocal ? callAt(watch, line, now, value) : watch.calls[0]);
      const others = watch.calls.filter((call) => call.isWatched && call !== own);
      for (const call of others.slice(-MAX_READ_CALLS)) note(call, attempt(call.read), lastLines);
      if (own && !value.startsWith('<error')) {
        // If the old reader sees nothing new, the variable itself was assigned, which only this call can have done.
        const wasAssigned = own.isWatched && value !== own.value && attempt(own.read) === own.value;
        note(own, value, wasAssigned && watch.isLocal ? [[file, own.line]] : lastLines);
        own.read = read;
      }
      if (own) Object.assign(own, { line, height: now, mayWait: false, isUnsure: false });
      watch.latest = own;
      writes.push(...found.values());
    }
    if (file) {
      trail.length = height = now;
      trail[now] = [file, line];
      hasLooked = true;
    }
    return writes.length > 0;
  }

  /** Starts a watch, or takes one more call into it, just after a look at the same line. */
  function watch(id, wanted, evaluate) {
    const read = readerOf(wanted, evaluate);
    const value = attempt(read);
    if (value.startsWith('<error') && !wanted.lines.length) return value;
    const known = watches.get(id);
    const call = known?.latest || { line: wanted.line, height: wanted.isTop ? height : undefined };
    const others = known && wanted.isLocal ? known.calls.filter((own) => own !== call && !own.isOver) : [];
    const calls = [...others, Object.assign(call, { read, value, isWatched: true })];
    watches.set(id, { ...wanted, first: Math.min(...wanted.lines), calls });
    stopHooks ??= load('v8').promiseHooks.createHook(hooks);
  }

  function unwatch(id) {
    watches.delete(id);
    if (watches.size === 0) stopHooks = void stopHooks?.();
  }

  return { look, watch, unwatch, watches, writes };
}
