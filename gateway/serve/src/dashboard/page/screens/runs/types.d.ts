// `run_views.rs`, `runs.rs` and `jobs.rs` in `shared/src/wire`.

interface Methods {
  'runs/find': {
    params: { text?: string; status?: string; job?: string; offset: number; limit: number };
    reply: { runs: RunRow[]; total: number };
  };
  'runs/graph': { params: { id: string; step: string }; reply: RunGraph };
  'runs/step': { params: RunStepRequest; reply: RunStep };
  'runs/cancel': { params: { id: string }; reply: { was_running: boolean } };
  'runs/plan_resume': { params: { id: string }; reply: ResumePlan };
  'runs/resume': {
    params: { id: string; if_unknown?: 'repeat' | 'skip'; inputs: Record<string, string> };
    reply: { outcome: 'detached'; warnings: string[] } | { outcome: 'unsure' };
  };
  jobs: { params: { is_thorough: boolean }; reply: { jobs: JobInfo[]; folder: string; lacks_service: boolean } };
  'jobs/describe': { params: { name: string; is_thorough?: boolean }; reply: JobDescription };
  'jobs/switch': { params: { name: string; enabled: boolean }; reply: NoParams };
  'jobs/start': { params: { name: string }; reply: { run: string | null } };
}

type RunState = 'running' | 'completed' | 'failed' | 'skipped' | 'cancelled' | 'interrupted';
type StepKind = 'agent' | 'tool' | 'pipe' | 'include' | 'loop' | 'judge';

interface RunTokens {
  prompt: number;
  completion: number;
  total: number;
}

interface RunRow {
  id: string;
  workflow: string;
  job: string | null;
  started: string;
  status: RunState | null;
  error: string | null;
  undelivered: string | null;
  duration_ms: number;
  tokens: number;
}

interface RunInfo {
  id: string;
  workflow: string;
  file: string;
  folder: string | null;
  job: string | null;
  status: RunState;
  error: string | null;
  started: string;
  inputs: Record<string, JsonValue>;
  secret_inputs: string[];
  flags: string[];
  duration_ms: number;
  tokens: RunTokens;
}

interface RunGraph {
  run: RunInfo;
  has_outline: boolean;
  is_elsewhere: boolean;
  can_resume: boolean;
  has_answer: boolean;
  cause: { step: string; error: string | null } | null;
  undelivered: string | null;
  steps: StepNode[];
}

interface StepNode {
  id: string;
  name: string;
  kind: StepKind | null;
  subject: string | null;
  condition: string | null;
  depends_on: string[];
  on_error: string | null;
  is_removed: boolean;
  status: RunState | null;
  started: string | null;
  duration_ms: number;
  tokens: number;
  steps: StepNode[];
  iterations: Iterations | null;
}

interface Iterations {
  is_for_each: boolean;
  limit: number | null;
  begun: number;
  completed: number;
  failed: number;
  shown: number;
  page_start: number;
  page: RunState[];
  first_failed: number[];
}

interface RunStepRequest {
  id: string;
  step?: string;
  is_whole?: boolean;
}

interface RunStep {
  record: {
    status: RunState;
    attempts: number;
    tokens: RunTokens;
    error: string | null;
    outcome_unknown: boolean;
    offered: string[];
    lacked: string[];
    called: string[];
  };
  offered_count: number;
  content: RunExcerpt;
  result: RunExcerpt | null;
}

interface RunExcerpt {
  text: string;
  cut_from: number | null;
}

interface ResumePlan {
  file: string;
  folder: string;
  unknown_outcomes: string[];
  secret_inputs: string[];
  new_inputs: { name: string; type: string; description: string | null }[];
  added_flags: string[];
  dropped_flags: string[];
}

interface JobInfo {
  name: string;
  enabled: boolean;
  next: string | null;
  last: JobResult | null;
  failure: { at: string; cause: string } | null;
  file: string;
  schedule: string | null;
  error: string | null;
  needs_login: string[];
  warnings: string[];
}

interface JobResult {
  status: RunState;
  at: string;
  run: string | null;
  deliveries: { target: string; status: JobDeliveryState; error: string | null }[];
}

type JobDeliveryState = 'not_sent' | 'sending' | 'delivered' | 'failed' | 'unknown';

interface JobDescription {
  job: JobInfo;
  definition: JobDefinition | null;
  lacks_service: boolean;
}

interface JobDefinition {
  schedule_in_words: string;
  upcoming: string[];
  workflow: string | null;
  prompt: string | null;
  folder: string;
  allow: string[];
  timeout_seconds: number;
  deliveries: string[];
}
