// The arguments that are being written, in a form or as JSON. The daemon converts between the two.

import { request } from '../../lib/api.js';
import { indentJson, isJsonContainer } from '../../lib/json.js';

export class Draft {
  /** @type {Map<string, string>} */
  fields = new Map();
  json = '{}';
  #prefersJson = false;

  /** @param {ToolDetails} tool */
  isJson(tool) {
    return this.#prefersJson || tool.form === null;
  }

  /**
   * @param {ToolDetails} tool
   * @returns {ToolArguments}
   */
  toArguments(tool) {
    if (this.isJson(tool)) return { json: this.json.trim() || '{}' };

    const names = new Set(tool.form?.map((field) => field.name));
    return { pairs: [...this.fields].filter(([name, text]) => text !== '' && names.has(name)) };
  }

  /**
   * If the other editor cannot hold the arguments, this fails and nothing changes.
   * @param {ToolDetails} tool
   */
  async switchEditor(tool) {
    const converted = await request('tools/arguments', { tool: tool.name, arguments: this.toArguments(tool) });
    if ('json' in converted) this.json = indentJson(converted.json);
    else this.fields = new Map(converted.pairs.map(([name, text]) => [name, tidy(tool, name, text)]));
    this.#prefersJson = 'json' in converted;
  }
}

/**
 * A member's text is indented for its place in the whole.
 * @param {ToolDetails} tool
 * @param {string} name
 * @param {string} text
 */
function tidy(tool, name, text) {
  const isJson = tool.form?.some((field) => field.name === name && field.kind === 'json');
  return isJson && isJsonContainer(text) ? indentJson(text) : text;
}
