// Shows a value as one bounded line. No getter, proxy trap, iterator or toString of the program's is run.
/* exported previewer */
function previewer(load, ownName) {
  const { types } = load('util');
  const { getOwnPropertyDescriptor: describe, getPrototypeOf: parent, keys } = Object;
  const [ROOM, DETAIL_ROOM, DEPTH, WHOLE_TEXT] = [400, 5000, 4, 4096];
  const lengthOf = describe(parent(Uint8Array.prototype), 'length').get;

  /** A data property, own or inherited. */
  function field(object, name) {
    for (let at = object; at && !types.isProxy(at); at = parent(at)) {
      const found = describe(at, name);
      if (found) return found.value;
    }
  }

  function nameOf(maker) {
    const name = typeof maker === 'function' && field(maker, 'name');
    return typeof name === 'string' ? name : '';
  }

  const classOf = (object) => nameOf(field(parent(object), 'constructor'));
  const label = (key) => (/^#?[A-Za-z_$][\w$]*$|^\d+$/.test(key) ? key : JSON.stringify(key));
  const withoutColour = (text) => text.replace(/\p{Cc}\[[\d;]*m/gu, '');
  const oneLine = (text) => withoutColour(text.slice(0, WHOLE_TEXT)).replace(/[\s\p{Cc}]+/gu, ' ').trim();

  /** Only an inspector sees private fields and the state of a promise. */
  let session;
  const slot = {};
  function hiddenFields(object) {
    const fields = [];
    const ask = (method, params) => {
      let answer;
      session.post(method, params, (error, result) => (answer = result));
      return answer;
    };
    try {
      if (!session) (session = new (load('inspector').Session)()).connect();
      Object.assign(slot, { object, fields });
      const expression = `${ownName}.slot.object`;
      const { objectId } = ask('Runtime.evaluate', { expression, objectGroup: ownName }).result;
      const found = ask('Runtime.getProperties', { objectId, ownProperties: true });
      for (const { name, value } of [...(found.privateProperties ?? []), ...(found.internalProperties ?? [])]) {
        if (!value || value.type === 'function' || !/^#|Promise|Target/.test(name)) continue;
        const functionDeclaration = `(name, value) => void ${ownName}.slot.fields.push([name, value])`;
        ask('Runtime.callFunctionOn', { objectId, functionDeclaration, arguments: [{ value: name }, value] });
      }
      ask('Runtime.releaseObjectGroup', { objectGroup: ownName });
    } catch {
      // The public fields are still shown.
    }
    slot.object = slot.fields = undefined;
    return new Map(fields);
  }

  const privateClasses = new WeakMap();
  function hasPrivateFields(prototype) {
    if (!prototype || types.isProxy(prototype)) return false;
    if (!privateClasses.has(prototype)) {
      const maker = describe(prototype, 'constructor')?.value;
      const source = typeof maker === 'function' ? Function.prototype.toString.call(maker) : '';
      privateClasses.set(prototype, /\.#\w/.test(source) || hasPrivateFields(parent(prototype)));
    }
    return privateClasses.get(prototype);
  }

  function scalar(value) {
    if (typeof value === 'string') {
      if (value.length <= WHOLE_TEXT) return JSON.stringify(value);
      return `${JSON.stringify(value.slice(0, WHOLE_TEXT))}… ${value.length} characters`;
    }
    if (typeof value === 'bigint') return `${value}n`;
    if (typeof value === 'symbol') return oneLine(String(value));
    if (typeof value === 'function') return `[function ${nameOf(value) || 'anonymous'}]`;
    return Object.is(value, -0) ? '-0' : String(value);
  }

  function error(thrown) {
    if (typeof thrown !== 'object' || thrown === null || types.isProxy(thrown)) return [typeof thrown, show(thrown)];
    // Its getters are Node's own.
    if (classOf(thrown) === 'DOMException') return [thrown.name, oneLine(thrown.message)];
    const [name, message] = [field(thrown, 'name'), field(thrown, 'message')];
    if (typeof message !== 'string') return [classOf(thrown) || 'object', show(thrown)];
    const kind = classOf(thrown).replace(/^(Node)?Error$/, '') || (typeof name === 'string' ? name : 'Error');
    return [kind, oneLine(message)];
  }

  function read(value, state, depth, start = 0) {
    if (typeof value !== 'object' || value === null) {
      const text = scalar(value);
      state.room -= text.length;
      return text;
    }
    if (state.path.includes(value)) return '<cycle>';
    const inner = (item) => read(item, state, depth - 1);
    const member = (key) => {
      const found = describe(value, key);
      return !found ? '<empty>' : 'value' in found ? inner(found.value) : '<getter>';
    };
    const list = (open, close, count, item, iterator) => {
      const parts = start > 0 ? ['…'] : [];
      let at = 0;
      state.path.push(value);
      for (; at < start && at < count; at++) iterator?.next();
      for (; at < count && depth > 0 && state.room > 0; at++) {
        parts.push(item(at, iterator?.next().value));
        state.room -= 2;
      }
      state.path.pop();
      if (at < count) parts.push(`… ${count} ${count === 1 ? 'item' : 'items'}`);
      return open + parts.join(', ') + close;
    };
    if (types.isProxy(value)) return `Proxy ${inner(hiddenFields(value).get('[[Target]]'))}`;
    if (Array.isArray(value)) return list('[', ']', value.length, member);
    const name = classOf(value);
    if (types.isTypedArray(value)) return list(`${name} [`, ']', lengthOf.call(value), member);
    if (types.isDate(value)) return `Date ${new Date(Date.prototype.getTime.call(value)).toJSON() ?? 'invalid'}`;
    if (types.isRegExp(value)) return oneLine(`/${Reflect.get(RegExp.prototype, 'source', value)}/`);
    if (types.isPromise(value)) {
      const fields = hiddenFields(value);
      const status = fields.get('[[PromiseState]]') ?? 'unknown';
      const result = /fulfilled|rejected/.test(status) ? `: ${inner(fields.get('[[PromiseResult]]'))}` : '';
      return `Promise {${status}${result}}`;
    }
    const names = keys(value);
    const hasHidden = hasPrivateFields(parent(value));
    const hidden = hasHidden && depth > 0 ? [...hiddenFields(value)] : [];
    if (hasHidden && depth <= 0) return `${name} {…}`;
    // A class that extends a collection may keep what it holds in fields of its own.
    const kind = (types.isMap(value) && Map) || (types.isSet(value) && Set);
    const size = kind ? Reflect.get(kind.prototype, 'size', value) : 0;
    const entries = kind ? kind.prototype.entries.call(value) : undefined;
    const isError = types.isNativeError(value) && typeof field(value, 'message') === 'string';
    const title = isError ? `${error(value)[0]}(${scalar(error(value)[1])})` : name.replace(/^Object$/, '');
    if (isError && names.length === 0) return title;
    const item = (index, entry) => {
      if (entry) return kind === Map ? `${inner(entry[0])}: ${inner(entry[1])}` : inner(entry[0]);
      const at = index - size;
      const key = names[at] ?? hidden[at - names.length][0];
      state.room -= key.length + 2;
      return `${label(key)}: ${at < names.length ? member(key) : inner(hidden[at - names.length][1])}`;
    };
    return list(title ? `${title} {` : '{', '}', size + names.length + hidden.length, item, entries);
  }

  const failure = (thrown) => `<error: ${error(thrown).join(': ')}>`;

  function show(value, depth, start) {
    if (typeof value === 'string' && start) return `…${scalar(value.slice(start))}`;
    if (typeof value !== 'object') return scalar(value);
    try {
      return read(value, { room: depth ? DETAIL_ROOM : ROOM, path: [] }, depth || DEPTH, start);
    } catch (thrown) {
      return failure(thrown);
    }
  }

  /** Follows fields, items and the keys of a Map. */
  function reach(value, keys) {
    for (const [isItem, key] of keys) {
      if (value === null || value === undefined) throw new TypeError(`cannot read ${key} of ${value}`);
      if (types.isMap(value) && isItem) value = Map.prototype.get.call(value, key);
      else if (types.isTypedArray(value) && key === 'length') value = lengthOf.call(value);
      else if (String(key).startsWith('#') && !isItem) value = hiddenFields(value).get(key);
      else {
        let [at, found] = [Object(value)];
        for (; at && !types.isProxy(at) && !(found = describe(at, key)); at = parent(at));
        if (at && !(found && 'value' in found)) throw new TypeError(`reading ${key} would run code`);
        value = found?.value;
      }
    }
    return value;
  }

  return { show, failure, error, field, reach, slot };
}
