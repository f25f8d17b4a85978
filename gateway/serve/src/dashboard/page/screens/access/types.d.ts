// The requests of the Access screen.

interface Methods {
  permissions: { params: NoParams; reply: SavedPermissions };
  'permissions/preview': {
    params: { draft: Draft<PermissionsForm>; query: string; rule: Rule | null };
    reply: PermissionsPreview;
  };
  'permissions/save': { params: { draft: Draft<PermissionsForm> }; reply: unknown };
  selectors: { params: { typed: string }; reply: { names: string[] } };

  toolsets: { params: NoParams; reply: { toolsets: ToolsetRow[] } };
  'toolsets/preview': {
    params: { name: string | null; draft: Draft<ToolsetForm>; query: string; granted: boolean | null };
    reply: ToolsetDraftPreview;
  };
  'toolsets/add': { params: { name: string; toolset: ToolsetForm }; reply: ToolsetEdited };
  'toolsets/change': { params: { name: string; draft: Draft<ToolsetForm> }; reply: ToolsetEdited };
  'toolsets/remove': { params: { name: string }; reply: ToolsetEdited };

  tokens: { params: NoParams; reply: { tokens: TokenRow[]; toolsets: string[] } };
  'tokens/create': {
    params: { toolset: string | null; read_only: boolean; expires: string | null };
    reply: CreatedToken;
  };
  'tokens/revoke': { params: { id: string }; reply: unknown };

  'secrets/list': { params: NoParams; reply: { stored: SecretRow[]; missing: SecretRow[]; problem: string | null } };
  'secrets/set': { params: { name: string; value: string }; reply: unknown };
  secrets: { params: { change: 'remove'; name: string }; reply: unknown };
}

interface DaemonStatus {
  http_problem: { cause: string; remedy: string } | null;
}

type Rule = AppliedRule['rule'];
type PermissionMode = 'interactive' | 'autonomous' | 'readonly';

interface Draft<T> {
  base: T;
  edited: T;
}

interface RowCheck {
  matches: number;
  error: string | null;
  warning: string | null;
}

interface PreviewRows<T> {
  rows: T[];
  omitted: number;
}

interface SavedPermissions {
  permissions: PermissionsForm;
  file: string;
  problem: string | null;
  others: AppliedRule[];
}

interface PermissionsForm {
  mode: PermissionMode;
  overrides: { selector: string; rule: Rule }[];
}

interface PermissionsPreview {
  checks: RowCheck[];
  counts: Record<Rule | 'changed', number>;
  tools: PreviewRows<RuledTool>;
  missing: string[];
}

interface RuledTool {
  name: string;
  rules: ToolRules;
  before: Rule | null;
}

interface ToolsetRow {
  name: string;
  toolset: ToolsetForm;
  tokens: string[];
  granted: number;
}

interface ToolsetForm {
  tools: string[] | null;
  disallowed_tools: string[];
  read_only: boolean;
}

interface ToolsetEdited {
  warnings: string[];
}

interface ToolsetDraftPreview {
  tool_checks: RowCheck[];
  disallowed_checks: RowCheck[];
  counts: { granted: number; left_out: number; changed: number };
  tools: PreviewRows<SelectedTool>;
  prompts_and_resources: string[];
  missing: string[];
}

interface SelectedTool {
  name: string;
  left_out: string | null;
  is_changed: boolean;
}

interface TokenRow {
  id: string;
  toolset: string | null;
  read_only?: boolean;
  toolflow?: string;
  created: string;
  expires?: string;
  lacks_toolset: boolean;
}

interface CreatedToken {
  id: string;
  token: string;
  expires: string | null;
}

interface SecretRow {
  name: string;
  users: { kind: 'server' | 'profile'; name: string }[];
}
