// What the API gives, as far as the dashboard reads it.

export type Tone = "neutral" | "busy" | "good" | "warn" | "bad";
export type Child = Node | string | null | undefined | false | Child[];

export interface Usage {
  input_tokens: number | null;
  output_tokens: number | null;
  cached_tokens?: number | null;
  cost_usd: number | null;
  incomplete?: boolean;
}

export interface Bound {
  name: string;
  secs: number;
  source: string;
}
export interface Origin {
  provider: string;
  model: string;
}

export interface Fault {
  code: string;
  message: string;
  provider?: string | null;
  status?: number | null;
  request_id?: string | null;
  causes?: string[];
  context?: { bound?: Bound; step?: number; tool?: string; partial_text?: string; attempts?: unknown[] };
}

/** The result of a call that may have had its effect. */
export interface UnknownOutcome {
  name: string;
  content: string;
}

export interface RunSummary {
  run_id: string;
  agent: string;
  status: "running" | "waiting" | "succeeded" | "failed" | "cancelled";
  attended: boolean;
  agent_missing: boolean;
  title: string;
  created_at: string;
  updated_at: string;
  expires_at: string | null;
  steps: number;
  usage: Usage;
  error: Fault | null;
  unknown_outcomes?: UnknownOutcome[];
}

export interface PendingCall {
  id: string;
  reason: string;
  call: { name: string; arguments: unknown };
  cause?: string;
}

export interface Run extends RunSummary {
  output_text: string | null;
  pending: PendingCall[];
  bound: Bound | null;
}

export interface RunPage<T = RunSummary> {
  runs: T[];
  next: string | null;
}

export interface Fire {
  fire_id: string;
  scheduled_at: string;
  fired_at: string | null;
  finished_at: string | null;
  attempt: number;
  status: string;
  output: unknown;
  usage: Usage | null;
  error: Fault | null;
  retry_at?: string;
  skipped?: { reason: string; count: number };
  manual?: boolean;
  unknown_outcomes?: UnknownOutcome[];
}

export interface Job {
  name: string;
  agent: string | null;
  schedule: {
    trigger: { cron?: { expression: string; tz: string }; every?: { secs: number; nanos: number }; at?: string };
  };
  paused: boolean;
  next_runs: string[];
  counters: Record<"fired" | "succeeded" | "failed" | "cancelled" | "skipped" | "retries", number>;
  recent: Fire[];
}

export interface JobPage {
  jobs: Job[];
  next: string | null;
}
export interface Activity {
  hour: string;
  status: string;
  runs: number;
  tokens: number;
  cost_usd: number | null;
  unpriced: number;
}
export interface Status {
  version: string;
  now: string;
  agents: string[];
  running: number;
  waiting: number;
}

export type Incident = { at: string; error?: Fault } & (
  | { type: "retry"; origin: Origin; attempt: number; wait_secs: number }
  | { type: "failover"; from: Origin; to: Origin }
  | { type: "wait"; origin: Origin; reason: string; wait_secs: number | null }
  | { type: "breaker"; origin: Origin; state: string }
);

export type Milestone = { at: string; elapsed_ms: number; error?: Fault; usage?: Usage | null } & (
  | { type: "run_started"; prompt: string; bound: Bound }
  | { type: "run_resumed"; reopened: boolean; bound: Bound }
  | { type: "step_started" | "step_failed"; step: number }
  | {
      type: "step_finished";
      origin: Origin | null;
      text: string;
      reasoning: string;
      calls: { key: string; arguments: unknown }[];
    }
  | { type: "tool_started"; key: string; name: string; arguments: unknown }
  | { type: "tool_finished"; key: string; name: string; outcome: string; output: string | null }
  | { type: "waiting"; pending: { key: string; name: string }[] }
  | {
      type: "decided";
      key: string;
      decision: string;
      by: string;
      reason?: string;
      arguments?: unknown;
      result?: unknown;
    }
  | { type: "succeeded" | "failed" }
);

export type RunEvent = Incident | Milestone;
export type DraftEvent = Incident | { type: "reset" } | { type: "text_delta" | "reasoning_delta"; text: string };
export interface Draft {
  incidents: Incident[];
  text: string;
  reasoning: string;
}

/** A stretch of time on a timeline, in milliseconds of the run's deadline. One without an end goes on. */
export interface Bar {
  kind: string;
  from: number;
  to?: number;
}

export interface Span {
  icon: string;
  name: string;
  note: string;
  tone?: Tone;
  /** It begins a group: a model call, or a turn in the run's life. */
  first?: boolean;
  from: number;
  to?: number;
  /** Without any, the span is a moment. */
  bars: Bar[];
  /** Wall time that the deadline does not count. */
  waited?: number;
  usage?: Usage | null;
  fields: [label: string, text: string | null | undefined, isCode?: boolean][];
  error?: Fault;
}

/** A run under one deadline. Resuming a failed run begins another. */
export interface Try {
  bound: Bound;
  spans: Span[];
  elapsed: number;
}

export interface Page {
  /** Called at once, every few seconds, and after each action. */
  load(): Promise<void>;
  title(): string;
  render(): Child[];
}

export interface Visit {
  name: string;
  query: URLSearchParams;
  signal: AbortSignal;
}
