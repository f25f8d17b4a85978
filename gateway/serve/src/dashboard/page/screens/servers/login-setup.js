// Choosing how to log in where the issuer registers no clients, as with GitHub.

import { button, field, form, segmented, textInput } from '../../components/controls.js';
import { closeDialog, dialogButtons } from '../../components/dialog.js';
import { errorNotice } from '../../components/feedback.js';
import { message } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { local } from '../../lib/view.js';

/** `LoginSetup::REDIRECT_URI`. */
const REDIRECT_URI = 'http://127.0.0.1:8976/callback';

/** @type {[string, string][]} */
const METHODS = [
  ['token', 'Token'],
  ['device', 'App, by code'],
  ['browser', 'App, in browser'],
];

/**
 * @param {string} server
 * @param {NeedsClient} step
 * @param {() => unknown} logIn Called once the entry has an app.
 */
export function loginSetup(server, { issuer, server_url, has_device_flow }, logIn) {
  const draft = local('login setup', () => ({ method: 'token', token: '', client_id: '', client_secret: '' }));
  const saving = action('login setup');
  const { method, token, client_id, client_secret } = draft;

  const save = async () => {
    const app = method === 'device' ? { device_app: { client_id } } : { browser_app: { client_id, client_secret } };
    await request('servers/set_up_login', { server, method: method === 'token' ? { token } : app });
    if (method !== 'token') return void logIn();
    closeDialog();
    toast('good', `Stored the token for ${server}.`);
  };
  /**
   * @param {'token' | 'client_id' | 'client_secret'} key
   * @param {Props} props
   */
  const input = (key, props) => textInput(draft[key], (value) => Object.assign(draft, { [key]: value }), props);

  const register = `Register an app there with the callback URL \`${REDIRECT_URI}\``;
  const methods = METHODS.filter(([name]) => name !== 'device' || has_device_flow);
  return form(
    saving,
    save,
    h('p', {}, message(`\`${issuer}\` cannot register clotho by itself. Use a token, or an app of your own.`)),
    segmented('Method', method, methods, (method) => Object.assign(draft, { method })),
    method === 'token'
      ? field('Token', input('token', { type: 'password', required: true }), `It is stored, and sent to ${server_url}.`)
      : [
          h('p.muted', {}, message(method === 'device' ? `${register}, and enable its device flow.` : `${register}.`)),
          field('Client ID', input('client_id', { required: true })),
        ],
    method === 'browser' &&
      field('Client secret', input('client_secret', { type: 'password' }), 'Leave it empty if the app has none.'),
    errorNotice(saving.error),
    dialogButtons(button('Continue', 'submit', { kind: 'primary', isBusy: saving.isBusy })),
  );
}
