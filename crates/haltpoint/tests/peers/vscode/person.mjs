// A person at code-server in headless Chromium.
//
// Usage: node person.mjs TOOLS SCRATCH VSIX. Each line of input is [action, ...arguments], and is answered with a line
// of {ok} or {error}. It ends, with all that it started, when its input does.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';

const [tools, scratch, vsix] = process.argv.slice(2);
const { chromium } = createRequire(`${tools}/browser/`)('playwright-core');
const PATIENCE_MS = 120_000;
const SETTINGS = {
  'workbench.startupEditor': 'none',
  'workbench.secondarySideBar.defaultVisibility': 'hidden',
  'workbench.enableExperiments': false,
  'telemetry.telemetryLevel': 'off',
  'extensions.autoCheckUpdates': false,
  'extensions.autoUpdate': false,
  'extensions.ignoreRecommendations': true,
  'git.enabled': false,
  'json.schemaDownload.enable': false,
  'npm.fetchOnlinePackageInfo': false,
  'remote.autoForwardPorts': false,
  'typescript.disableAutomaticTypeAcquisition': true,
  'terminal.integrated.gpuAcceleration': 'off',
};

mkdirSync(`${scratch}/data/User`, { recursive: true });
writeFileSync(`${scratch}/data/User/settings.json`, JSON.stringify(SETTINGS));
cpSync(`${import.meta.dirname}/probe`, `${scratch}/extensions/test.probe-1.0.0`, { recursive: true });
const probes = createServer().listen(`${scratch}/probe`);
const env = { ...process.env, EXTENSIONS_GALLERY: '{}', PROBE_SOCKET: `${scratch}/probe`, PROBE_TOOLS: tools };
const entry = [`${tools}/code-server/share/code-server/out/node/entry.js`];
entry.push('--user-data-dir', `${scratch}/data`, '--extensions-dir', `${scratch}/extensions`);
execFileSync(process.execPath, [...entry, '--install-extension', vsix], { env });
const flags = ['telemetry', 'update-check', 'workspace-trust', 'proxy'].map((name) => `--disable-${name}`);
flags.push('--auth', 'none', '--bind-addr', '127.0.0.1:0');
const server = spawn(process.execPath, [...entry, ...flags], { env, detached: true, stdio: ['ignore', 'pipe', 'ignore'] });
const stopServer = () => server.killed || (server.kill('SIGKILL') && process.kill(-server.pid, 'SIGKILL'));
process.on('exit', stopServer);
const address = new Promise((resolve) => {
  createInterface(server.stdout).on('line', (line) => line.match(/listening on (http\S+)/) && resolve(RegExp.$1));
});

const browser = await chromium.launch({
  executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
  args: ['--disable-gpu', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
});
const context = await browser.newContext({ viewport: { width: 1200, height: 750 }, reducedMotion: 'reduce' });
context.setDefaultTimeout(PATIENCE_MS);
const windows = new Map();
let page, probe;

const find = (selector, text) => page.locator(selector, { hasText: text }).filter({ visible: true }).first();

async function load(url) {
  const connected = once(probes, 'connection', { signal: AbortSignal.timeout(PATIENCE_MS) });
  await page.goto(url);
  const [socket] = await connected;
  probe = { socket, lines: createInterface(socket).on('error', () => {}) };
}

const actions = {
  /** Opens a window on a folder or a workspace file, or turns to the one that is open. */
  async window(folder) {
    if (!windows.has(folder)) {
      page = await context.newPage();
      const kind = folder.endsWith('.code-workspace') ? 'workspace' : 'folder';
      const url = `${await address}?${kind}=${encodeURIComponent(folder)}`;
      await load(url);
      // In a browser, VS Code 1.114 at times opens a workspace file that is new to it with none of its folders.
      if (!(await actions.probe('hasFolder'))) await load(url);
      windows.set(folder, { page, probe });
    }
    ({ page, probe } = windows.get(folder));
    await page.bringToFront();
  },
  async close(folder) {
    const closing = windows.get(folder).page;
    windows.delete(folder);
    // Only a page that unloads tells its server that it will not be back.
    await closing.goto('about:blank');
    await closing.close();
  },
  async probe(...action) {
    probe.socket.write(`${JSON.stringify(action)}\n`);
    const [line] = await once(probe.lines, 'line', { signal: AbortSignal.timeout(PATIENCE_MS) });
    const { ok, error } = JSON.parse(line);
    if (error) throw new Error(error);
    return ok;
  },
  press: (key) => page.keyboard.press(key),
  type: (text) => page.keyboard.insertText(text),
  click: (selector, text) => find(selector, text).click(),
  see: (selector, text) => find(selector, text).textContent(),
  gone: (selector, text) => find(selector, text).waitFor({ state: 'detached' }),
  seeInPanel(text) {
    const webview = page.frameLocator('iframe.webview').frameLocator('#active-frame');
    return webview.frameLocator('iframe').getByText(text).first().textContent();
  },
  async quit() {
    await browser.close();
    stopServer();
  },
};

/** With what the window has to say, which often tells why. */
async function explain({ message }) {
  const said = await page?.locator('.statusbar-item, .notification-list-item').allInnerTexts().catch(() => []);
  return { error: `${message} The window says: ${said?.join(' | ')}` };
}

for await (const line of createInterface(process.stdin)) {
  const [action, ...args] = JSON.parse(line);
  const answer = await actions[action](...args).then((ok) => ({ ok }), explain);
  console.log(JSON.stringify(answer));
}
await browser.close();
process.exit();
