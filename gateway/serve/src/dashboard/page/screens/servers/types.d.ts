// The types of `shared/src/wire/{status,server_health,server_edits,tool_changes,logins,install}.rs`.

interface Methods {
  'servers/overview': { params: { query: string; health: string | null }; reply: ServersOverview };
  'servers/inspect': { params: { name: string }; reply: ServerInspection };
  'servers/log': { params: { server: string; limit: number; only_problems: boolean }; reply: ServerLog };
  'servers/restart': { params: { name: string }; reply: unknown };
  'servers/enable': { params: { name: string; enabled: boolean }; reply: unknown };
  'servers/add': {
    params: { name: string; target: ServerTarget };
    reply: { name: string; secrets: string[]; warnings: string[] };
  };
  'servers/remove': { params: { name: string }; reply: { has_login: boolean; secrets: string[]; warnings: string[] } };
  'servers/changes': { params: { server: string }; reply: ToolDiffs };
  'servers/approve': { params: { server: string; digests: string[] }; reply: unknown };
  'servers/set_up_login': { params: { server: string; method: LoginMethod }; reply: unknown };
  'auth/begin': { params: { server: string; redirect_uri: string; device: boolean }; reply: LoginStep };
  'auth/finish': { params: { server: string; callback_url: string | null }; reply: { server: ServerStatus } };
  'auth/logout': { params: { server: string }; reply: LoggedOut };
  'registry/search': { params: { query: string }; reply: RegistryPage };
  'install/plan': {
    params: { source: { registry: string }; server: string | null; placement: string | null; values: NamedValue[] };
    reply: InstallPlan;
  };
  'install/apply': { params: { id: number; values: NamedValue[] }; reply: { secrets: string[] } };
}

type NamedValue = [name: string, value: string];
type Health = 'attention' | 'starting' | 'working' | 'off';

interface ServerStatus {
  name: string;
  state: 'starting' | 'ready' | 'idle' | 'needs_auth' | 'failed' | 'disabled';
  transport: 'stdio' | 'streamable_http' | 'sse' | null;
  tools: number;
  error: string | null;
  pid: number | null;
  prefix: string;
  protocol: string | null;
  source: string;
  login: ServerLoginStatus | null;
  sandbox: SandboxStatus | null;
  variables: Record<string, string | null>;
  warnings: string[];
}

interface ServerLoginStatus {
  scopes: string[];
  expires_at: number | null;
  renews: boolean;
  dpop?: boolean;
  missing_scopes: string[];
}

interface SandboxStatus {
  mode: 'off' | 'pending' | 'namespace' | 'landlock' | 'seatbelt' | 'unconfined';
  warnings: string[];
}

interface ServerSummary extends ServerStatus {
  health: Health;
  target: string;
  cause: string | null;
  is_enabled: boolean;
  is_editable: boolean;
  can_log_in: boolean;
  needs_login: boolean;
  unset_variable: string | null;
  changes: number;
}

interface ServersOverview {
  servers: ServerSummary[];
  counts: Partial<Record<Health, number>>;
  working: number;
  total: number;
  tools: number;
  warnings: string[];
}

interface ServerInspection extends ServerSummary {
  entry: JsonValue;
  limits: NamedValue[];
  first_tools: [name: string, description: string][];
}

interface ServerLog {
  lines: { time: string; is_problem: boolean; text: string }[];
  is_partial: boolean;
}

type ServerTarget =
  { command: { line: string; env: NamedValue[]; sandbox: boolean } } | { url: { url: string; headers: NamedValue[] } };

interface ToolDiffs {
  tools: ToolDiff[];
  total: number;
}

interface ToolDiff {
  tool: string;
  digest: string;
  is_new: boolean;
  is_held: boolean;
  fields: { path: string[]; parts: ['same' | 'removed' | 'added', string][] }[];
}

type NeedsClient = { step: 'needs_client'; issuer: string; server_url: string; has_device_flow: boolean };
type LoginStep =
  | { step: 'browser'; url: string; redirect_uri: string; scopes: string[] }
  | { step: 'device'; url: string; user_code: string; scopes: string[] }
  | NeedsClient
  | { step: 'unattended' };

type LoginMethod =
  | { token: string }
  | { device_app: { client_id: string } }
  | { browser_app: { client_id: string; client_secret: string } };

type LoggedOut = { outcome: 'no_login' | 'revoked' } | { outcome: 'deleted'; reason: string };

interface RegistryPage {
  servers: RegistryServer[];
  has_more: boolean;
  unreadable: number;
}

interface RegistryServer {
  name: string;
  description: string;
  version: string;
  remote: boolean;
  packages: string[];
  deprecated: boolean;
}

interface InstallPlan {
  id: number;
  server: string;
  about: { name: string; version: string; description: string; website: string | null };
  summary: NamedValue[];
  missing: InstallSetting[];
  optional: InstallSetting[];
  warnings: string[];
}

interface InstallSetting {
  key: string;
  description: string;
  kind: 'text' | 'boolean' | 'path' | { number: unknown };
  is_secret: boolean;
  is_multiple: boolean;
  default: string[];
  choices: string[];
}
