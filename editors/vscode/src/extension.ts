// Wiring only.
import * as vscode from 'vscode';
import { advertiseIde, configure, offerConfigure, registerServers } from './agents';
import { answerQuestions, followSelection, mention } from './context';
import { Debugging, OWN_TYPE } from './debugging';
import { Gutter } from './gutter';
import { Projects } from './project';
import { Reviews, SCHEME } from './reviews';
import { Panel, StatusBar } from './views';

export function activate(context: vscode.ExtensionContext) {
  const settings = () => vscode.workspace.getConfiguration('haltpoint');
  const binary = () => settings().get<string>('path') || context.asAbsolutePath('bin/haltpoint');
  const projects: Projects = new Projects(binary, {
    onOrder: (project, order) => debugging.obey(project, order),
    onTopics(project, changed) {
      answerQuestions(project, changed);
      if (changed.ide) advertiseIde(projects, context.environmentVariableCollection);
      refresh();
    },
    onFailure(project, why) {
      void vscode.window.showErrorMessage(`haltpoint stopped for ${project.folder.name}. ${why}`);
      debugging.forget(project);
      refresh();
    },
  });
  const gutter = new Gutter(context.workspaceState);
  const debugging = new Debugging(projects, gutter);
  const [reviews, statusBar, panel] = [new Reviews(projects), new StatusBar(), new Panel()];
  const serversChanged = new vscode.EventEmitter<void>();

  function refresh() {
    statusBar.show(projects.current(), reviews.waiting().length);
    void panel.show(projects.current());
    void reviews.update();
  }

  function update() {
    projects.update();
    // VS Code gives a setting as it was typed, whatever its type should be.
    const isOn = settings().get('captureOutput') === true;
    projects.all.forEach((project) => project.tell('debug.captureOutput', { isOn }));
    serversChanged.fire();
    refresh();
  }

  const commands = {
    configure: () => configure(binary()),
    restart: update,
    toggleDrive: () => {
      const project = projects.current();
      return project?.request('switches.set', { drive: !project.topics.switches?.drive });
    },
    watch: () =>
      vscode.debug.startDebugging(projects.current()?.folder, { type: OWN_TYPE, request: 'attach', name: 'Agent' }),
    mention: () => mention(projects),
    showReviews: () => reviews.update(true),
    accept: (uri?: vscode.Uri) => reviews.decide(uri, { accept: true }),
    reject: (uri?: vscode.Uri) => reviews.decide(uri, { accept: false }),
    rejectWithReason: (uri?: vscode.Uri) => reviews.decide(uri, { accept: false, asksWhy: true }),
  };
  update();
  context.subscriptions.push(
    projects,
    gutter,
    statusBar,
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(`haltpoint.${name}`, run)),
    ...followSelection(projects),
    vscode.debug.registerDebugAdapterTrackerFactory('*', debugging),
    vscode.debug.registerDebugAdapterDescriptorFactory(OWN_TYPE, {
      createDebugAdapterDescriptor: ({ workspaceFolder }) =>
        new vscode.DebugAdapterExecutable(binary(), ['dap'], { cwd: workspaceFolder?.uri.fsPath }),
    }),
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, reviews),
    vscode.window.registerWebviewViewProvider('haltpoint.panel', panel),
    registerServers(projects, binary, serversChanged.event),
    vscode.workspace.onDidChangeWorkspaceFolders(update),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration('haltpoint') && update()),
    vscode.window.onDidChangeActiveTextEditor(refresh),
    vscode.window.onDidChangeActiveColorTheme(refresh),
    vscode.debug.onDidChangeActiveDebugSession(refresh),
    vscode.debug.onDidStartDebugSession((session) => projects.ended.delete(session)),
    vscode.debug.onDidTerminateDebugSession((session) => {
      projects.ended.add(session);
      refresh();
    }),
  );
  void offerConfigure(context.globalState);
}
