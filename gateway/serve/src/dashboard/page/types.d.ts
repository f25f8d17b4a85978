// The types that every screen uses. Each screen's own `types.d.ts` adds its requests to `Methods`.

/** The requests of `shared/src/wire/methods.rs`, each without its `_clotho/`. */
interface Methods {
  revisions: { params: { topics: Topic[] }; reply: { revisions: Partial<Record<Topic, string>> } };
  status: { params: NoParams; reply: DaemonStatus };
}

type NoParams = Record<string, never>;
type Topic = 'servers' | 'config' | 'calls' | 'runs' | 'jobs' | 'chats';
type JsonValue = null | boolean | number | string | JsonValue[] | { [key: string]: JsonValue };

interface DaemonStatus {
  version: string;
  home: string;
  /** The URL of the MCP endpoint, if it is on. */
  http: string | null;
}

interface Query<T> {
  data?: T;
  error?: string;
  /** Whether `data` is still the reply to earlier parameters. */
  isStale: boolean;
}

interface VNode {
  tag: string;
  props: Props;
  children: Child[];
}

/** Text is always drawn as text. */
type Child = VNode | string | number | boolean | null | undefined | Child[];

type Handlers = { [Name in keyof HTMLElementEventMap as `on${Name}`]?: (event: HTMLElementEventMap[Name]) => unknown };

/** Any other key is an attribute. */
interface Props extends Handlers {
  /** Identifies a node among those of its list, so that it keeps its element when the list changes. */
  key?: string | number;
  class?: string | false;
  style?: Record<string, string | number>;
  /** Called after each drawing, once the element is in the document. */
  drawn?: (element: HTMLElement, isFirst: boolean) => void;
  [attribute: string]: unknown;
}

type Tone = 'neutral' | 'good' | 'warning' | 'bad' | 'info';
