// Logging in to a server. This tab goes to the issuer, which sends it back to `/callback`.

import { button, field, form, textInput } from '../../components/controls.js';
import { closeDialog, dialogButtons, openDialog } from '../../components/dialog.js';
import { errorNotice } from '../../components/feedback.js';
import { codeBlock, message, state } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { Action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { href } from '../../lib/router.js';
import { local, redraw } from '../../lib/view.js';
import { loginSetup } from './login-setup.js';

const CALLBACK = `${location.origin}/callback`;
/** Has the server's name while the tab is away. It is not the tab's own storage, since a link in an email opens another. */
const STORAGE_KEY = 'clotho.serverLogin';

/** @param {string} server */
export function logIn(server) {
  openLogin(server, (login) => login.restart());
}

/** If an issuer has sent the browser here, takes its answer out of the history and gives it to the daemon. */
export function finishLoginFromAddress() {
  if (location.pathname !== '/callback') return;
  const address = location.href;
  const server = localStorage.getItem(STORAGE_KEY);
  history.replaceState(null, '', `/${href(server ? ['servers', server] : ['servers'])}`);

  if (server) openLogin(server, (login) => login.work.run(() => login.finish(address)));
  else toast('warning', 'No login was waiting for that address. Start it again from the server’s page.');
}

/**
 * @param {string} server
 * @param {(login: ServerLogin) => unknown} start
 */
function openLogin(server, start) {
  const login = new ServerLogin(server);
  openDialog(`Log in to ${server}`, () => {
    local(
      `login ${server}`,
      () => login,
      () => login.work.cancel(),
    );
    return view(login);
  });
  start(login);
}

class ServerLogin {
  /** @type {LoginStep | undefined} */
  step;
  work = new Action();
  pasted = '';

  /** @param {string} server */
  constructor(server) {
    this.server = server;
  }

  restart() {
    this.step = undefined;
    this.pasted = '';
    return this.work.run((signal) => this.begin(signal));
  }

  /** @param {AbortSignal} signal */
  async begin(signal) {
    const step = await request('auth/begin', { server: this.server, redirect_uri: CALLBACK, device: false }, signal);
    if ('url' in step && !/^https?:\/\//i.test(step.url)) throw new Error('the issuer’s address is not a web page');
    this.step = step;
    redraw();

    if (step.step === 'device' || step.step === 'unattended') {
      await this.finish(null, signal);
    } else if (step.step === 'browser' && step.redirect_uri === CALLBACK) {
      localStorage.setItem(STORAGE_KEY, this.server);
      location.assign(step.url);
    }
  }

  /**
   * @param {string | null} callback_url
   * @param {AbortSignal} [signal] The exchange of a code gets none, since the code works only once.
   */
  async finish(callback_url, signal) {
    const { server } = await request('auth/finish', { server: this.server, callback_url }, signal);
    localStorage.removeItem(STORAGE_KEY);
    closeDialog();
    if (server.error) toast('warning', `Logged in, but ${this.server} still does not work: ${server.error}`);
    else toast('good', `Logged in to ${this.server}.`);
  }
}

/** @param {ServerLogin} login */
function view(login) {
  const { server, step, work } = login;
  const again = button('Start again', () => login.restart());
  if (step?.step === 'needs_client') return loginSetup(server, step, () => login.restart());
  if (step?.step === 'browser' && step.redirect_uri !== CALLBACK) return pasteForm(login, step, again);
  if (work.error) return h('div.form', {}, errorNotice(`Not logged in: ${work.error}`), dialogButtons(again));

  const content = [
    step?.step === 'browser' && h('p', {}, 'Going to ', h('a', { href: step.url }, new URL(step.url).host), '…'),
    step?.step === 'device' && [
      h('p', {}, 'On any device, open ', newTabLink(step.url, step.url), ' and enter this code:'),
      codeBlock('Code', step.user_code),
      scopes(step),
    ],
    work.isBusy && h('p', { role: 'status' }, state('info', 'Waiting for the issuer…', true)),
  ];
  return h('div.form', {}, content, dialogButtons());
}

/**
 * The entry fixes where the browser comes back to, and this page is not there.
 * @param {ServerLogin} login
 * @param {{ url: string, redirect_uri: string, scopes: string[] }} step
 * @param {Child} again
 */
function pasteForm(login, step, again) {
  /** @param {string} pasted */
  const change = (pasted) => {
    login.pasted = pasted;
  };
  const ending = `It ends at \`${step.redirect_uri}\`, which may not load. Copy that tab’s whole address.`;
  return form(
    login.work,
    () => login.finish(login.pasted),
    h('p', {}, newTabLink(step.url, `Log in at ${new URL(step.url).host}`), ' in a new tab. ', message(ending)),
    scopes(step),
    field('Address', textInput(login.pasted, change, { class: 'mono', required: true })),
    errorNotice(login.work.error),
    dialogButtons(
      login.work.error && again,
      button('Finish', 'submit', { kind: 'primary', isBusy: login.work.isBusy }),
    ),
  );
}

/** @param {{ scopes: string[] }} step */
function scopes({ scopes }) {
  return scopes.length > 0 && h('p.hint', {}, `It asks for the scopes ${scopes.join(', ')}.`);
}

/**
 * @param {string} url
 * @param {string} label
 */
function newTabLink(url, label) {
  return h('a', { href: url, target: '_blank', rel: 'noreferrer' }, label);
}
