// The types of `shared/src/wire/calls.rs` and `call_history.rs`.

interface Methods {
  'calls/page': { params: { filter: CallFilter; from?: string }; reply: CallPage };
  'calls/get': { params: { id: string }; reply: CallDetails };
  'calls/sums': {
    params: { filter: CallFilter; by?: string; order?: string; utc_offset_minutes: number };
    reply: CallSums;
  };
}

type CallOutcome = 'ok' | 'error' | 'denied' | 'unavailable' | 'timed_out' | 'cancelled' | 'unknown';

/** It comes from the address, so the daemon checks it. */
interface CallFilter {
  server?: string;
  tool?: string;
  search?: string;
  client?: string;
  chat?: string;
  outcome?: string;
  failed?: boolean;
  since?: string;
  until?: string;
}

interface CallRecord {
  time: string;
  caller: string;
  subject?: string;
  chat?: string;
  run?: string;
  method?: string;
  tool: string;
  server: string | null;
  own_name?: string;
  summary?: string;
  command?: string;
  duration_ms: number;
  approval_ms?: number;
  outcome: CallOutcome;
  rule?: string;
  reason?: string;
}

interface ListedCall {
  id: string;
  client: string;
  record: CallRecord;
}

interface CallPage {
  calls: ListedCall[];
  total: number;
  newer: number;
  newer_page: string | null;
  older_page: string | null;
}

interface CallDetails {
  client: string;
  record: CallRecord;
  line: string;
  names_tool: boolean;
  records_payloads: boolean;
  config: string;
}

interface CallSum {
  calls: number;
  ok: number;
  failed: number;
  denied: number;
  cancelled: number;
  p50_ms: number | null;
  p95_ms: number | null;
}

interface CallSeries {
  name: string | null;
  sum: CallSum;
  periods: CallSum[];
}

interface CallSums {
  start_ms: number;
  period_ms: number;
  total: CallSeries;
  groups: CallSeries[];
  others: CallSeries | null;
  group_count: number;
  kept_since_ms: number | null;
  servers: string[];
  clients: string[];
}
