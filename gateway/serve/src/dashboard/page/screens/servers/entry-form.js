// Adding a server by hand. What is typed may be secret, so none of it goes into the address.

import { button, checkbox, field, form, textInput } from '../../components/controls.js';
import { errorNotice } from '../../components/feedback.js';
import { card } from '../../components/layout.js';
import { message } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { local } from '../../lib/view.js';
import { showAdded } from './actions.js';

const SECRETS = 'A value that looks like a secret goes to the secret store, and the entry refers to it.';

/** @param {'command' | 'url'} way */
export function entryForm(way) {
  const draft = local('new server', () => ({
    name: '',
    line: '',
    url: '',
    sandbox: true,
    env: /** @type {NamedValue[]} */ ([]),
    headers: /** @type {NamedValue[]} */ ([]),
  }));
  const adding = action(`add ${way}`);

  const add = async () => {
    const { name, line, env, sandbox, url, headers } = draft;
    const target = way === 'command' ? { command: { line, env, sandbox } } : { url: { url, headers } };
    const added = await request('servers/add', { name, target });
    showAdded(added.name, added.secrets);
    for (const warning of added.warnings) toast('warning', warning);
  };
  /**
   * @param {'name' | 'line' | 'url'} key
   * @param {Props} props
   */
  const input = (key, props) =>
    textInput(draft[key], (value) => Object.assign(draft, { [key]: value }), { required: true, ...props });

  const commandFields = () => [
    field(
      'Command',
      input('line', { class: 'mono', placeholder: 'npx -y @modelcontextprotocol/server-memory' }),
      'It runs on this machine, without a shell. Put quotes around an argument that has spaces.',
    ),
    pairs('Variable', 'API_KEY', draft.env),
    h(
      'div',
      {},
      checkbox('Run it in a sandbox', draft.sandbox, (sandbox) => Object.assign(draft, { sandbox })),
      h('p.hint', {}, 'A sandbox hides your logins and secrets from the server. sudo and snaps do not work in it.'),
    ),
  ];
  const urlFields = () => [
    field(
      'URL',
      input('url', { class: 'mono', placeholder: 'https://example.com/mcp' }),
      'If the server needs a login, that is the next step.',
    ),
    pairs('Header', 'Authorization', draft.headers),
  ];

  const content = form(
    adding,
    add,
    field('Name', input('name', {}), message('Its tools are named after it, as in `name__tool`.')),
    way === 'command' ? commandFields() : urlFields(),
    errorNotice(adding.error),
    h('div.row', {}, button('Add server', 'submit', { kind: 'primary', isBusy: adding.isBusy })),
  );
  return h('div.servers-form', { key: way }, card({}, content));
}

/**
 * Names and values. There is always one empty row at the end, so that typing is all it takes to add one.
 * @param {string} noun
 * @param {string} example
 * @param {NamedValue[]} rows
 */
function pairs(noun, example, rows) {
  if (rows.at(-1)?.join('') !== '') rows.push(['', '']);

  const inputs = rows.map((row, index) => {
    /**
     * @param {0 | 1} part
     * @param {string} label
     * @param {string} placeholder
     */
    const input = (part, label, placeholder) =>
      textInput(row[part], (text) => row.splice(part, 1, text), {
        class: 'mono',
        placeholder,
        'aria-label': `${noun} ${index + 1} ${label}`,
      });
    const remove = button(`Remove ${noun.toLowerCase()} ${index + 1}`, () => rows.splice(index, 1), {
      kind: 'quiet',
      icon: 'close',
      isIconOnly: true,
    });
    return h(
      'div.servers-pair',
      {},
      input(0, 'name', index ? 'name' : example),
      input(1, 'value', 'value'),
      index < rows.length - 1 && remove,
    );
  });
  const label = `${noun}s`;
  return h(
    'div.field',
    { role: 'group', 'aria-label': label },
    h('span.field-label', {}, label),
    inputs,
    h('p.hint', {}, SECRETS),
  );
}
