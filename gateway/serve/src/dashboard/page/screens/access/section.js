// What is around each of the screen's four sections.

import { page, tabs } from '../../components/layout.js';
import { h } from '../../lib/dom.js';
import { href } from '../../lib/router.js';

const SECTIONS = {
  rules: { label: 'Rules', summary: 'Which calls run, which need your permission, and which are refused.' },
  toolsets: { label: 'Toolsets', summary: 'The part of your tools that another MCP client gets.' },
  tokens: { label: 'Tokens', summary: 'What lets an MCP client use your tools over HTTP.' },
  secrets: { label: 'Secrets', summary: 'Values for servers and models. Once stored, a value is never shown.' },
};

/**
 * @param {keyof typeof SECTIONS} current
 * @param {Child} actions
 * @param {...Child} children
 */
export function section(current, actions, ...children) {
  const links = Object.entries(SECTIONS).map(([name, { label }]) => ({
    label,
    href: href(['access', name]),
    isCurrent: name === current,
  }));
  return page(
    { title: 'Access', summary: SECTIONS[current].summary, actions },
    tabs('Sections', links),
    h('div.stack', { key: current }, children),
  );
}
