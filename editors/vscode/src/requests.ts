// The child's requests to one debugger, and those that are made ahead for it after a step.
import { isDeepStrictEqual } from 'node:util';
import * as vscode from 'vscode';

/** What the child will read at the next stop. */
export interface Ahead {
  levels: number;
  /** A pattern for the scopes that it does not read. */
  skips: string;
  /** The id that the top frame is likely to have. */
  frame?: number;
}

interface Scope {
  name: string;
  presentationHint?: string;
  expensive?: boolean;
  variablesReference: number;
}

/** The parts of the protocol's messages that are read here. */
export interface Message {
  type: string;
  seq: number;
  request_seq?: number;
  command?: string;
  event?: string;
  arguments?: unknown;
  body?: { threadId?: number; stackFrames?: { id: number }[]; scopes?: Scope[] };
}

interface Early {
  command: string;
  args: unknown;
  response: Thenable<unknown>;
  /** Set once it has passed on its way to the debugger, after which the child knows of it. */
  seq?: number;
}

export class Requests {
  private ahead?: Ahead;
  private skips = /$^/;
  private early: Early[] = [];

  constructor(private readonly session: vscode.DebugSession) {}

  make(command: string, args: unknown, ahead?: Ahead) {
    this.ahead = ahead ?? this.ahead;
    return this.unsent(command, args)?.response ?? this.session.customRequest(command, args);
  }

  /** Takes each message before VS Code has it, so that the next request is there before the stop is drawn. */
  hear({ type, seq, request_seq, command, event, arguments: args, body }: Message) {
    if (event === 'stopped' || event === 'continued') this.early = [];
    if (event === 'stopped' && this.ahead) {
      const [{ levels, skips, frame }, threadId] = [this.ahead, body?.threadId];
      [this.ahead, this.skips] = [undefined, new RegExp(skips, 'i')];
      if (threadId !== undefined) this.begin('stackTrace', { threadId, startFrame: 0, levels });
      if (frame !== undefined) this.begin('scopes', { frameId: frame });
    } else if (type === 'request') {
      const own = this.unsent(command, args);
      if (own) own.seq = seq;
    } else if (type === 'response' && this.early.some((own) => own.seq === request_seq && own.command === command)) {
      const top = body?.stackFrames?.[0];
      if (top) this.begin('scopes', { frameId: top.id });
      for (const { name, presentationHint, expensive, variablesReference } of body?.scopes ?? []) {
        if (expensive || this.skips.test(`${name} ${presentationHint}`)) continue;
        this.begin('variables', { variablesReference });
      }
    }
  }

  private unsent(command: string | undefined, args: unknown) {
    const own = this.find(command, args);
    return own?.seq === undefined ? own : undefined;
  }

  private find(command: string | undefined, args: unknown) {
    return this.early.find((own) => own.command === command && isDeepStrictEqual(own.args, args));
  }

  private begin(command: string, args: unknown) {
    if (this.find(command, args)) return;
    const response = this.session.customRequest(command, args);
    // The child hears of a failure when it asks for the same.
    response.then(undefined, () => undefined);
    this.early.push({ command, args, response });
  }
}
