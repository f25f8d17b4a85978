// `shared/src/wire/chats.rs` and `usage.rs`.

interface Methods {
  chats: { params: { id_prefix: string; limit: number }; reply: { chats: ChatInfo[] } };
  'chats/browse': { params: { text: string; page: number }; reply: ChatListing };
  'chats/transcript': { params: { chat: string; part: TranscriptPart }; reply: Transcript };
  'chats/delete': { params: { chat: string }; reply: { original: string | null } };
  'usage/overview': { params: { since: string; time_zone: string }; reply: UsageOverview };
}

interface ChatInfo {
  id: string;
  title: string;
  folder: string;
  updated: string;
  usage: Usage | null;
  source: 'clotho' | 'python_clotho';
  error?: string;
}

interface ChatListing {
  chats: (ChatInfo & { excerpt: string })[];
  has_more: boolean;
  problems: string[];
}

type TranscriptPart = 'latest' | { before: number } | { from: number } | { around: string };

interface Transcript {
  chat: ChatInfo;
  resume: string;
  messages: { position: number; message: ChatMessage }[];
  earlier: number | null;
  later: number | null;
  found: number | null;
  problems: string[];
}

type ChatMessage =
  | { role: 'user'; text: string; attached?: string; images: number }
  | { role: 'assistant'; text: string; thinking?: string; model: string; calls: ChatCall[] }
  | ({ role: 'result'; id: string } & ChatCallResult)
  | { role: 'summary'; text: string };

interface ChatCall {
  id: string;
  name: string;
  arguments: JsonValue;
  result?: ChatCallResult;
}

interface ChatCallResult {
  text: string;
  is_error: boolean;
  images: number;
}

interface Usage {
  input: number;
  output: number;
  cached: number;
  cost?: number;
  unpriced?: number;
  unreported?: number;
}

interface ModelUsage {
  model: string;
  usage: Usage | null;
}

interface SourceUsage {
  id: string;
  title: string | null;
  usage: Usage | null;
}

interface DayUsage {
  date: string;
  usage: Usage | null;
  models: ModelUsage[];
}

interface UsageReport {
  total: Usage | null;
  models: ModelUsage[];
  chats: SourceUsage[];
  runs: SourceUsage[];
  jobs: { name: string; runs: number; usage: Usage | null }[];
  days: DayUsage[];
  problems: string[];
}

interface UsageOverview {
  report: UsageReport;
  series: string[];
  counts: { models: number; chats: number; runs: number; jobs: number };
  has_earlier_days: boolean;
  unpriced_models: string[];
  profiles: string;
  stored_runs: string[];
  time_zone: string | null;
}
