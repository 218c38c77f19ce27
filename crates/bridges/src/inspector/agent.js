// The part of the bridge that has to be inside V8: breakpoint conditions call it, so that a hit needs no pause.
// It gathers and keeps values. What they mean is decided in Rust.
/* exported install */
/* global previewer, inserter, watcher */
function install(load, ownName, mailbox) {
  const { show, failure, error, field, reach, slot } = previewer(load, ownName);
  const [{ openSync, writeSync, readFileSync }, { setInterval, clearInterval }] = [load('fs'), load('timers')];
  const { from: encode, byteLength } = load('buffer').Buffer;
  const isObject = (value) => Object(value) === value;
  const attempt = (read, format = show) => {
    try {
      return format(read());
    } catch (thrown) {
      return failure(thrown);
    }
  };

  // A record leaves at once, so that no exit, crash or signal can lose it.
  const binding = globalThis[`${ownName}Send`];
  delete globalThis[`${ownName}Send`];
  let pipe;
  function send(text) {
    if (!mailbox) return binding(text);
    pipe ??= openSync(mailbox, 'w');
    // Text is written quicker than bytes, and nearly always whole.
    let done = writeSync(pipe, text);
    for (const size = byteLength(text); done < size; ) done += writeSync(pipe, encode(text), done);
  }

  const truth = (value) => String(Boolean(value));
  function record(id, condition, guards, ...reads) {
    const holds = condition && attempt(condition, truth);
    if (holds === 'false') return false;
    let text = condition ? `\x01${id}\x1f${holds}` : `\x01${id}`;
    let isWanted = guards === 0;
    for (let at = 0; at < reads.length && (at < guards || isWanted); at++) {
      const value = attempt(reads[at], at < guards ? truth : show);
      text += `\x1f${value}`;
      isWanted ||= value !== 'false';
    }
    send(`${text}\n`);
    return false;
  }

  // Node has a frame of its own under a promise hook only when there are several.
  const isOnStack = (site) => !site.isAsync() && site.getFileName() !== 'node:internal/promise_hooks';
  function stackHeight() {
    const { stackTraceLimit, prepareStackTrace } = Error;
    const count = (_, sites) => sites.filter(isOnStack).length;
    Object.assign(Error, { stackTraceLimit: Infinity, prepareStackTrace: count });
    const height = new Error().stack;
    Object.assign(Error, { stackTraceLimit, prepareStackTrace });
    return height;
  }

  const [counts, removed] = [new Map(), new Set()];
  const calls = new Set();

  // Whether a throw is a failure shows only later, so its frames are kept with what was thrown.
  const [throws, reported] = [new WeakMap(), new WeakSet()];
  let [filling, latest, failed] = [];
  function keep(thrown, places) {
    calls.clear();
    filling = isObject(thrown) && throws.has(thrown) ? undefined : (latest = { thrown, places, frames: [] });
    if (filling && isObject(thrown)) throws.set(thrown, filling);
  }
  function fail(thrown) {
    // Node wraps the reason of a rejection that is no error.
    if (isObject(thrown) && field(thrown, 'code') === 'ERR_UNHANDLED_REJECTION' && latest) thrown = latest.thrown;
    if (reported.has(thrown)) return false;
    if (isObject(thrown)) reported.add(thrown);
    failed = throws.get(thrown) ?? (latest && latest.thrown === thrown ? latest : { thrown, frames: [] });
    return true;
  }
  function describeThrow(thrown) {
    const kinds = [];
    for (let at = thrown; isObject(at) && kinds.length < 20; at = Object.getPrototypeOf(at)) {
      kinds.push(field(field(at, 'constructor'), 'name'));
    }
    const [kind, message] = error(thrown);
    return { kind, message, kinds: kinds.join(' ') };
  }

  function locals(self, ...scopes) {
    const isInstance = isObject(self) && typeof self !== 'function' && field(self, 'globalThis') !== self;
    const found = new Map(isInstance ? [['this', show(self)]] : []);
    for (const scope of scopes) {
      for (const name of Object.keys(scope)) {
        if (!found.has(name)) found.set(name, attempt(() => scope[name]));
      }
    }
    return [...found];
  }

  const { look, watch, unwatch, watches, writes } = watcher(attempt, stackHeight, load);

  function haltAtFailure() {
    debugger;
  }
  function haltAtWrite() {
    debugger;
  }
  function haltAtExit() {
    debugger;
  }
  let haltsOnExit = false;
  const listeners = Object.entries({
    uncaughtExceptionMonitor: (thrown) => fail(thrown) && haltAtFailure(),
    exit: () => (haltsOnExit ? haltAtExit() : watches.size > 0 && look() && haltAtWrite()),
  });

  /** `lists` is Node's own: for each duration, a ring of timers. */
  function timerCallbacks(lists) {
    const callbacks = new Set();
    for (const list of Object.values(lists)) {
      for (let timer = list._idleNext; timer && timer !== list && callbacks.size < 16; timer = timer._idleNext) {
        if (timer.hasRef()) callbacks.add(timer._onTimeout);
      }
    }
    return [...callbacks];
  }

  function waitingFor() {
    const hasTimer = process.getActiveResourcesInfo().some((kind) => /^(Timeout|Immediate)$/.test(kind));
    const handles = process._getActiveHandles().map((handle) => {
      if (handle.fd === 1 || handle.fd === 2) return '';
      if (handle.fd === 0) return 'stdin';
      if (handle.spawnfile) return `child process ${handle.pid}`;
      if (handle.listening) return handle.address().port ? `a server on port ${handle.address().port}` : 'a server';
      if (handle.remotePort) return `a socket to port ${handle.remotePort}`;
      return `a ${handle.constructor.name}`;
    });
    const isInCall = process._getActiveRequests().length > 0;
    return [...new Set([...handles, hasTimer && 'a timer', isInCall && 'a system call'])].filter(Boolean);
  }

  let guard;
  function remove(closesInspector) {
    clearInterval(guard);
    [...watches.keys()].forEach(unwatch);
    for (const [event, listener] of listeners) process.off(event, listener);
    delete globalThis[ownName];
    delete process[ownName];
    if (closesInspector) process._debugEnd();
  }

  // It is a function, since test runners copy the objects that they find on `process`.
  const agent = Object.assign(() => {}, {
    show, failure, reach, slot, attempt, record, keep, fail, describeThrow, locals, look, watch, waitingFor, remove,
    clearInterval, timerCallbacks,
    insert: inserter(),
    isLive: (id) => !removed.has(id),
    retire: (id) => void removed.add(id),
    haltOnExit: (is) => void (haltsOnExit = is),
    count: (id) => counts.set(id, (counts.get(id) ?? 0) + 1).get(id),
    enter: (name) => calls.size < calls.add(`${name} ${stackHeight()}`).size,
    leave: (name) => void calls.delete(`${name} ${stackHeight()}`),
    keepFrame: (at, own, self, ...scopes) => void (filling && (filling.frames[at] = { own, self, scopes })),
    lastFailure() {
      const { thrown, places } = failed;
      return { ...describeThrow(thrown), places, stack: places ? '' : attempt(() => thrown.stack, String) };
    },
    keptLocals(at) {
      const { own, self, scopes } = failed.frames[at];
      return locals(self, ...scopes.filter((_, index) => own[index]));
    },
    keptValue(at, code) {
      const { self, scopes } = failed.frames[at];
      const withs = scopes.map((_, index) => `with (arguments[0][${index}])`).reverse().join(' ');
      // Only in strict code is a missing `this` not the global object.
      const reader = new Function(`${withs} return function () { 'use strict'; return eval(arguments[0]) }`);
      return reader(scopes).call(self, code);
    },
    takeWrites: () => (look(), writes.splice(0)),
    unwatch,
    read: (path) => readFileSync(path, 'utf8'),
    linesOf(...sought) {
      const modules = process.binding('natives');
      return sought.map(([module, text]) => modules[module]?.split('\n').findIndex((line) => line.includes(text)));
    },
    /** Closes an inspector that was opened for a debugger which then died. */
    outlive(pid) {
      const hasGone = () => attempt(() => process.kill(pid, 0)).includes('ESRCH');
      guard = setInterval(() => hasGone() && remove(true), 1000).unref();
    },
  });
  globalThis[ownName]?.remove();
  for (const holder of [globalThis, process]) {
    Object.defineProperty(holder, ownName, { value: agent, configurable: true });
  }
  for (const [event, listener] of listeners) process.on(event, listener);
  return { pid: process.pid, main: process.argv?.[1] };
}
