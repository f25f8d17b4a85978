// A step's output or a run's answer. A long one is cut, and can be saved whole.

import { button } from '../../components/controls.js';
import { errorNotice } from '../../components/feedback.js';
import { codeBlock } from '../../components/text.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { saveAs } from '../../lib/download.js';
import { number } from '../../lib/format.js';

/**
 * @param {string} label
 * @param {RunExcerpt} excerpt
 * @param {RunStepRequest} source
 * @param {'content' | 'result'} part
 */
export function output(label, { text, cut_from }, source, part) {
  if (!text) return null;
  if (cut_from === null) return codeBlock(label, text);

  const name = `${source.id}-${source.step ?? label}.${part === 'result' ? 'json' : 'txt'}`;
  const download = action(`download ${name}`);
  const fetchWhole = async () => {
    const step = await request('runs/step', { ...source, is_whole: true });
    saveAs(name, step[part]?.text ?? '');
  };
  return [
    codeBlock(`the start of the ${label}`, text),
    h(
      'div.row',
      {},
      h('span.hint', {}, `This is only the start of ${number(Math.ceil(cut_from / 1024))} KiB.`),
      button('Download all', () => download.run(fetchWhole), { isSmall: true, isBusy: download.isBusy }),
    ),
    errorNotice(download.error),
  ];
}
