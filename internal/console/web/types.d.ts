// The parts of the HTTP API's answers that the console reads. Times are RFC 3339.

export interface Caller {
  name: string;
  role: "" | "reader" | "admin";
  demo: boolean;
}

export interface Status {
  pipelines: Pipeline[];
  tables: Table[];
  forwards: Forward[];
  cluster?: Roster;
  reloads?: Reload[];
}

export interface Reload {
  node?: string;
  state: "applying" | "applied" | "refused";
  time: string;
  error?: string;
  restarted?: string[];
  stopped?: string[];
  needs_restart?: string[];
}

export interface Wait {
  for: string;
  cause: string;
  since: string;
}

export interface Pipeline {
  name: string;
  topics: number;
  ready: boolean;
  error?: string;
  waits: Wait[];
}

export interface Outcomes {
  applied: number;
  stale: number;
  filtered: number;
  control: number;
  dead_lettered: number;
  absent: number;
  skipped: number;
}

export interface Table {
  table: string;
  pipeline: string;
  topic: string;
  state: string;
  error?: string;
  waits: Wait[];
  paused?: boolean;
  key: string[] | null;
  columns: { name: string; type: string }[] | null;
  rows: number;
  hot_rows: number;
  files: number;
  delete_files: number;
  snapshots: number;
  size_bytes: number;
  last_commit?: string;
  lag: number;
  delay_seconds: number;
  outcomes: Outcomes;
  upkeep: { error?: string };
  partitions: Partition[];
  shards?: Shard[];
}

export interface Partition {
  partition: number;
  next_offset: number;
  committed_offset: number;
  end_offset: number;
  lag: number;
  delay_seconds: number;
  last_read?: string;
}

export interface Shard {
  shard: number;
  node?: string;
  state: string;
  since: string;
  rows: number;
  lag: number;
}

export interface Forward {
  pipeline: string;
  node?: string;
  state: string;
  error?: string;
  waits: Wait[] | null;
  active_sink: string;
  sinks: Sink[] | null;
  spool?: { files: number; size_bytes: number; oldest?: string };
  lag: number;
  sent: number;
  spooled: number;
  dead_lettered: number;
  lost: number;
  gaps: { topic: string; partition: number; first_offset: number; last_offset: number; time: string; lost: boolean }[] | null;
}

export interface Sink {
  name: string;
  priority: number;
  sent: number;
  failures: number;
  benched_until?: string;
  error?: string;
}

export interface Spool {
  pipeline: string;
  dir: string;
  files: { name: string; size_bytes: number; time: string; damaged: boolean }[] | null;
  error?: string;
}

export interface Roster {
  name: string;
  node: string;
  generation: number;
  members: Member[];
  problems: string[] | null;
}

export interface Member {
  name: string;
  address: string;
  http?: string;
  version: string;
  shards: number;
  pipelines_differ: string[] | null;
  kafka_reached: boolean;
  error?: string;
}

export interface Storage {
  files: { location: string; deletes: boolean; rows: number; size_bytes: number }[];
  total_files: number;
  commits: { id: string; time: string; operation?: string; summary?: Record<string, number>; foreign?: boolean }[];
}

export interface LetterGroup {
  table: string;
  stage: string;
  status: string;
  cause: string;
  count: number;
  last_failed_at: string;
}

export interface Letter {
  table: string;
  topic: string;
  partition: number;
  offset: number;
  stage: string;
  cause: string;
  status: string;
  outcome?: string;
  failed_at: string;
  key_preview: string | null;
  value_preview: string | null;
  key_bytes: number;
  value_bytes: number;
}

export interface Replay {
  table: string;
  matched: number;
  failing: number;
  cause?: string;
}

export interface Report {
  table: string;
  ok: boolean;
  error?: string;
  rows: number;
  verified: number;
  unverifiable: number;
  open_letters: number;
  totals: Record<string, number>;
  differences: { kind: string; key?: string; column?: string; expected?: string; found?: string; detail?: string }[] | null;
  problems: string[] | null;
}

export interface VerifyLine {
  progress?: { table: string; stage: string; done: number; total: number; waiting?: string };
  result?: { ok: boolean; tables: Report[] };
  error?: string;
}

export interface Tour {
  registry_down: boolean;
  sinks_down: boolean;
  schema_missing: boolean;
  nodes_down: string[];
}
