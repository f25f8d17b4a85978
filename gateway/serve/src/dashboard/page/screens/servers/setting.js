// The field for one of a publisher's settings.

import { field, select, textArea, textInput } from '../../components/controls.js';

/**
 * @param {InstallSetting} setting
 * @param {boolean} isRequired
 * @param {Map<string, string>} texts What is typed for each key.
 */
export function settingField(setting, isRequired, texts) {
  const { key, description, is_secret, is_multiple } = setting;
  const hints = [description, is_multiple && 'One on each line.', is_secret && 'It goes to the secret store.'];
  const input = control(setting, isRequired, texts.get(key) ?? '', (text) => texts.set(key, text));
  return field(key, input, hints.filter(Boolean).join(' '));
}

/**
 * @param {InstallSetting[]} settings
 * @param {Map<string, string>} texts
 * @returns {NamedValue[]}
 */
export function valuesOf(settings, texts) {
  return settings.flatMap(({ key }) => {
    const lines = (texts.get(key) ?? '').split('\n').map((line) => line.trim());
    return lines.filter(Boolean).map((line) => /** @type {NamedValue} */ ([key, line]));
  });
}

/**
 * @param {InstallSetting} setting
 * @param {boolean} required
 * @param {string} value
 * @param {(value: string) => void} change
 */
function control(setting, required, value, change) {
  const placeholder = setting.is_secret ? '' : setting.default.join(', ');
  if (setting.is_multiple) return textArea(value, change, { required, placeholder, rows: 2 });

  const choices = setting.kind === 'boolean' ? ['true', 'false'] : setting.choices;
  const type = setting.is_secret ? 'password' : 'text';
  if (choices.length === 0) return textInput(value, change, { required, placeholder, type });

  /** @type {NamedValue[]} */
  const options = choices.map((choice) => [choice, choice]);
  return select(value, [['', placeholder ? `Default (${placeholder})` : 'Not set'], ...options], change, { required });
}
