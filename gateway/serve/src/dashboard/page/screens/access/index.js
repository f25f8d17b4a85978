// The Access screen: rules, toolsets, tokens and secrets.

import { param } from '../../lib/router.js';
import { rulesView } from './rules.js';
import { secretsView } from './secrets.js';
import { tokensView } from './tokens.js';
import { newToolsetView, toolsetView } from './toolset.js';
import { toolsetsView } from './toolsets.js';

/** @param {string[]} path */
export function accessScreen([section, name]) {
  switch (section) {
    case 'toolsets':
      if (name) return toolsetView(name);
      // Not a part of the path, since a toolset may be named `new`.
      return param('new') ? newToolsetView() : toolsetsView();
    case 'tokens':
      return tokensView();
    case 'secrets':
      return secretsView();
    default:
      return rulesView();
  }
}
