// The fields for a tool's arguments.

import { select, textArea, textInput } from '../../components/controls.js';
import { h } from '../../lib/dom.js';

/** @import { Draft } from './draft.js' */

const MAX_ROWS = 14;
const MAX_HINT = 2000;

/**
 * @param {ToolDetails} tool
 * @param {Draft} draft
 */
export function argumentFields(tool, draft) {
  if (draft.isJson(tool)) {
    /** @param {string} json */
    const change = (json) => {
      draft.json = json;
    };
    const props = { class: 'mono', rows: rowsFor(draft.json, 5), 'aria-label': 'Arguments as JSON' };
    return textArea(draft.json, change, props);
  }
  if (!tool.form?.length) return h('p.muted', {}, 'Its schema names no arguments.');
  return tool.form.map((field, index) => fieldView(field, `argument-${index}`, draft));
}

/**
 * @param {FormField} field
 * @param {string} id
 * @param {Draft} draft
 */
function fieldView(field, id, draft) {
  const traits = [field.types.join(' or '), field.is_required && 'required'].filter(Boolean).join(' · ');
  const shape = field.example && `As JSON, such as ${field.example}`;
  const hint = [field.description, shape].filter(Boolean).map((line) => line?.slice(0, MAX_HINT));
  return h(
    'div.field',
    { key: field.name },
    h('div.row', {}, h('label.field-label.mono.prose', { for: id }, field.name), h('span.hint', {}, traits)),
    control(field, id, draft),
    h('p.hint.prose', { id: `${id}-hint`, hidden: hint.length === 0 }, hint.join('\n')),
  );
}

/**
 * A number is typed as text too, since a number field would round a long one.
 * @param {FormField} field
 * @param {string} id
 * @param {Draft} draft
 */
function control(field, id, draft) {
  const value = draft.fields.get(field.name) ?? '';
  /** @param {string} text */
  const change = (text) => draft.fields.set(field.name, text);
  const placeholder = field.default === null ? undefined : `Default: ${field.default.slice(0, MAX_HINT)}`;
  const props = { id, required: field.is_required, 'aria-describedby': `${id}-hint` };

  if (field.kind === 'choice') {
    const unset = placeholder ?? (field.is_required ? 'Choose…' : 'Not set');
    /** @type {[string, string][]} */
    const choices = field.choices.map((choice) => [choice, choice]);
    return select(value, [['', unset], ...choices], change, props);
  }
  if (field.choices.length > 0 && !value.includes('\n')) {
    const options = field.choices.map((choice) => h('option', { value: choice }));
    const list = `${id}-choices`;
    return [textInput(value, change, { ...props, placeholder, list }), h('datalist', { id: list }, options)];
  }
  if (field.kind === 'number') return textInput(value, change, { ...props, placeholder });

  const isJson = field.kind === 'json';
  return textArea(value, change, {
    ...props,
    placeholder,
    class: isJson && 'mono',
    rows: rowsFor(value, isJson ? 2 : 1),
  });
}

/**
 * @param {string} text
 * @param {number} least
 */
function rowsFor(text, least) {
  return Math.max(text.split('\n', MAX_ROWS).length, least);
}
