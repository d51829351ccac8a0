// The first page: what is stuck and why, then how things are flowing.

import { call, pages, tolerate } from '../client/api.js';
import { age } from '../client/status.js';
import { WAIT_REASONS, count, plural, size, sum, words } from '../format.js';
import { charts } from '../ui/charts.js';
import { h } from '../ui/dom.js';
import { pageOf } from '../ui/paging.js';
import { address, empty, heading, quoted, table } from '../ui/widgets.js';

/** @import { Count, Finding, ProducerGroup, Status } from '../protocol' */
/** @import { ViewContext } from '../ui/widgets.js' */

const SHOWN_FINDINGS = 20;

/**
 * The view that lists just what it counts, if there is one.
 * @param {Finding} finding
 */
function linkOf({ kind, group }) {
  const name = kind.toLowerCase();
  if (name === 'manager') return address('branches', { group, kind: 'prepared' });
  if (['heuristic', 'contested'].includes(name)) return address('branches', { group, kind: name });
  if (name in WAIT_REASONS) return address('transactions', { group, reason: name });
  if (name === 'backlog') return address('transactions', { group });
  if (['unused_filter', 'no_consumer', 'old_message'].includes(name)) return address('topics', { group });
  if (name === 'delivery_paused') return address('topics');
  if (name === 'dead_letters') return address('letters', { group });
  return name === 'conflicts' ? address('conflicts', { open: 'yes' }) : undefined;
}

/** @param {Finding} finding */
function findingRow(finding) {
  const { kind, severity, group, topic, node, summary, remedy, detail, oldest_at_ms } = finding;
  const tone = severity === 'STUCK' ? 'bad' : 'warn';
  const href = linkOf(finding);
  return h(`li.${tone}`, { 'data-key': [kind, group, topic, node].join(' ') },
    h(`span.badge.${tone}`, {}, words(severity)),
    h('div', {},
      href ? h('a', { href }, summary) : h('b', {}, summary),
      h('p', {}, remedy),
      detail && h('blockquote', {}, quoted(detail))),
    h('span.muted', {}, Number(oldest_at_ms) > 0 && `oldest ${age(oldest_at_ms)}`));
}

/** @param {Status} status */
function findingList({ findings, findings_omitted, partial_view }) {
  if (findings.length === 0) {
    if (partial_view) return undefined;
    return h('div.notice.good', {}, h('p', {},
      'No transaction is overdue, no message waits without a consumer, and there are no dead letters or recent conflicts.'));
  }
  const more = findings.length + Number(findings_omitted) - SHOWN_FINDINGS;
  return h('ul.card.findings', {}, findings.slice(0, SHOWN_FINDINGS).map(findingRow),
    more > 0 && h('li', {}, `And ${count(more)} more.`));
}

/** @param {Status} status */
function verdict({ findings, findings_omitted, partial_view }) {
  const stuck = findings.filter(finding => finding.severity === 'STUCK').length;
  if (stuck > 0) return `${plural(stuck, 'thing is', 'things are')} stuck`;
  if (findings.length > 0) return `${plural(findings.length + Number(findings_omitted), 'thing')} to watch`;
  return partial_view ? 'Nothing that this key sees is stuck' : 'Nothing is stuck';
}

/**
 * Each page of the counts covers a part of the transactions, so a group may come several times.
 * @param {AbortSignal} signal
 */
async function countParked(signal) {
  /** @type {Count[]} */
  const parked = [];
  for await (const { counts } of pages('CountTransactions', {}, signal)) {
    parked.push(...counts.filter(each => each.reason === 'WAIT_REASON_PARKED'));
  }
  return parked;
}

/**
 * @param {ProducerGroup[]} groups
 * @param {Count[]} parked
 */
function producerTable(groups, parked) {
  return table(groups, [
    ['Group', ({ group }) => h('a', { href: address('transactions', { group }) }, group)],
    ['Undecided', row => count(row.undecided), 'number'],
    ['Parked', row => count(sum(parked.filter(each => each.group === row.group), each => each.transactions)), 'number'],
    ['Connected', row => count(row.connected), 'number'],
    ['Answering checks', row => row.settings.paused ? 'paused' : count(row.checkers), 'number'],
  ], empty('No producer is connected'));
}

/** @param {ViewContext} context */
export async function overview(context) {
  const { signal } = context;
  const [status, parked, producers] = await Promise.all([
    call('GetStatus', { with_findings: true }, signal),
    countParked(signal),
    pageOf(context, 'ListProducerGroups', {}, page => page.groups).catch(tolerate('DENIED')),
  ]);
  return [
    heading(verdict(status), [
      plural(status.undecided, 'undecided transaction'),
      `log ${size(status.storage.log_bytes)}`,
      `${size(status.storage.free_bytes)} free`,
      `up ${age(status.counters.since_at_ms)}`,
      `version ${status.version}`,
    ].join(' · ')),
    findingList(status),
    charts(),
    h('h2', {}, 'Producer groups'),
    producers ? producerTable(producers.rows, parked) : empty('Permission denied'),
    producers?.pager,
  ];
}
