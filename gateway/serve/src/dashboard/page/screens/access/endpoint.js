// Where a token is used.

import { notice } from '../../components/feedback.js';
import { query } from '../../lib/query.js';

/**
 * The HTTP endpoint's address, or how to turn it on.
 * @param {(url: string) => Child} view
 */
export function withEndpoint(view) {
  // It starts to listen a moment after the config has changed.
  const status = query('status', {}, ['clock'], 'endpoint').data;
  if (!status) return null;

  const { http, http_problem: problem, home } = status;
  if (problem) return [notice('bad', `${problem.cause}; ${problem.remedy}`), http && view(http)];
  if (http) return view(http);

  const remedy = `To turn it on, add \`"http": {"listen": 8080}\` to ${home}/config.json. That applies at once.`;
  return notice('warning', `The HTTP endpoint is off, so no token can be used yet. ${remedy}`);
}
