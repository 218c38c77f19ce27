// A second extension in the window under test. It provides tests and debuggers, as a language's extension would, tells
// what the editor holds, and takes the bare step that the benchmark measures against.
const net = require('node:net');
const path = require('node:path');
const readline = require('node:readline');
const vscode = require('vscode');

const folder = vscode.workspace.workspaceFolders[0];
const uriOf = (name) => vscode.Uri.joinPath(folder.uri, name);
let onStop = () => {};
let begun;
// The requests that have reached a debugger since the last stop.
let requests = [];
// Children too. `activeDebugSession` will not do: it can keep a session that ended at the same moment as its child.
const sessions = new Set();
// haltpoint knows the first type, and has never heard of the second.
const DEBUGGERS = {
  debugpy: ['venv/bin/python', '-m', 'debugpy.adapter'],
  'probe-native': ['bin/gdb', '-q', '-nx', '-iex', 'set debuginfod enabled off', '-i', 'dap'],
};

// Each `test('name'` in spec.js is a test, which is run as `node spec.js name`. It ignores cancellation.
function provideTests() {
  const controller = vscode.tests.createTestController('probe', 'probe');
  controller.resolveHandler = async () => {
    const document = await vscode.workspace.openTextDocument(uriOf('spec.js'));
    for (const found of document.getText().matchAll(/^test\('(.*?)'[^]*?^}\);/gm)) {
      const item = controller.createTestItem(found[1], found[1], document.uri);
      item.range = new vscode.Range(...[0, found[0].length].map((at) => document.positionAt(found.index + at)));
      controller.items.add(item);
    }
  };
  controller.createRunProfile('Debug', vscode.TestRunProfileKind.Debug, async (request) => {
    const [run, [test]] = [controller.createTestRun(request), request.include];
    const configuration = { type: 'node', request: 'launch', name: 'Test', program: test.uri.fsPath, args: [test.id] };
    vscode.debug.onDidTerminateDebugSession(() => run.end());
    await vscode.debug.startDebugging(folder, configuration, { testRun: run });
  });
}

const actions = {
  command: async (...words) => void (await vscode.commands.executeCommand(...words)),
  // For a command that returns only when its list has been answered.
  begin: (name) => void (begun = vscode.commands.executeCommand(name)),
  finish: async () => void (await begun),
  async show(name, line, lastLine = line) {
    await vscode.window.showTextDocument(uriOf(name), { selection: new vscode.Range(line - 1, 0, lastLine - 1, 0) });
  },
  breakpoints: () =>
    vscode.debug.breakpoints.map(({ location }) => `${path.basename(location.uri.path)}:${location.range.start.line + 1}`),
  hasFolder: () => folder !== undefined,
  isDebugging: () => sessions.size > 0,
  // From the workspace's own file, so it has no folder.
  launchInFirstFolder: (name) => vscode.debug.startDebugging(vscode.workspace.workspaceFolders[0], name),
  launch(name) {
    const { configurations } = vscode.workspace.getConfiguration('launch');
    return vscode.debug.startDebugging(undefined, configurations.find((own) => own.name === name));
  },
  set: (name, value) => vscode.workspace.getConfiguration().update(name, value, vscode.ConfigurationTarget.Global),
  // VS Code asks for the threads as soon as it hears of a stop, and draws after that.
  scopesCameFirst() {
    const { frameId } = vscode.debug.activeStackItem ?? {};
    const at = requests.findIndex((request) => request.command === 'scopes' && request.arguments.frameId === frameId);
    return at >= 0 && requests.slice(at).some(({ command }) => command === 'threads');
  },
  async bareStep() {
    const { session, threadId } = vscode.debug.activeStackItem;
    const start = performance.now();
    await Promise.all([new Promise((resolve) => (onStop = resolve)), session.customRequest('next', { threadId })]);
    const { stackFrames } = await session.customRequest('stackTrace', { threadId, startFrame: 0, levels: 1 });
    return { ms: performance.now() - start, line: stackFrames[0].line };
  },
};

exports.activate = () => {
  provideTests();
  vscode.debug.onDidStartDebugSession(({ id }) => sessions.add(id));
  vscode.debug.onDidTerminateDebugSession(({ id }) => sessions.delete(id));
  // gdb opens no path with an accent in the C locale.
  const env = { LC_ALL: 'C.UTF-8' };
  for (const [type, [command, ...args]] of Object.entries(DEBUGGERS)) {
    const adapter = new vscode.DebugAdapterExecutable(path.join(process.env.PROBE_TOOLS, command), args, { env });
    vscode.debug.registerDebugAdapterDescriptorFactory(type, { createDebugAdapterDescriptor: () => adapter });
  }
  vscode.debug.registerDebugAdapterTrackerFactory('*', {
    createDebugAdapterTracker: () => ({ onDidSendMessage: (message) => message.event === 'stopped' && onStop() }),
  });
  vscode.debug.registerDebugAdapterTrackerFactory('*', {
    createDebugAdapterTracker: () => ({
      onWillReceiveMessage: (message) => requests.push(message),
      onDidSendMessage: (message) => message.event === 'stopped' && (requests = []),
    }),
  });
  const driver = net.connect(process.env.PROBE_SOCKET);
  readline.createInterface(driver).on('line', async (line) => {
    const [action, ...args] = JSON.parse(line);
    const act = async () => ({ ok: await actions[action](...args) });
    driver.write(`${JSON.stringify(await act().catch((error) => ({ error: error.stack })))}\n`);
  });
};
