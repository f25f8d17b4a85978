// The types of `shared/src/wire/tool_pages.rs`, `tool_rules.rs` and `tools.rs`.

interface Methods {
  'tools/page': { params: { query: string; server: string | null; offset: number }; reply: ToolPage };
  'tools/get': { params: { tool: string }; reply: ToolDetails };
  'tools/arguments': { params: { tool: string; arguments: ToolArguments }; reply: ToolArguments };
  call: { params: { tool: string; arguments: ToolArguments }; reply: { json: string } };
}

type ToolArguments = { json: string } | { pairs: [name: string, text: string][] };

interface ToolPage {
  tools: ToolRow[];
  offset: number;
  page_size: number;
  total: number;
  total_tokens: number;
  servers: [name: string, tools: number][];
  missing: string[];
}

interface ToolRow {
  name: string;
  server: string | null;
  summary: string;
  rule: AppliedRule;
  has_exceptions: boolean;
  cost: ContextCost;
}

interface ContextCost {
  tokens: number;
  is_offered: boolean;
}

interface ToolDetails {
  name: string;
  server: string | null;
  description: string;
  definition: string;
  read_only: boolean;
  destructive: boolean;
  rules: ToolRules;
  cost: ContextCost;
  fixed_arguments: string[];
  form: FormField[] | null;
  problem: string | null;
}

interface ToolRules {
  deciding: AppliedRule;
  exceptions: AppliedRule[];
}

interface AppliedRule {
  rule: 'allow' | 'ask' | 'deny';
  source:
    | { kind: 'flag' | 'override'; pattern: string }
    | { kind: 'mode'; mode: string }
    | { kind: 'yolo' | 'reads_in_folder' | 'job' };
  in_project: boolean;
}

interface FormField {
  name: string;
  kind: 'text' | 'number' | 'choice' | 'json';
  is_required: boolean;
  types: string[];
  description: string;
  choices: string[];
  default: string | null;
  example: string | null;
}
