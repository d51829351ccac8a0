// Line charts of the samples in client/status.js.

import { KEPT_MS, samples } from '../client/status.js';
import { brief, duration } from '../format.js';
import { h, svg } from './dom.js';

/** @typedef {{key: string, label: string, tone: string}} Series */

const SPANS_MS = [60_000, 2 * 60_000, 5 * 60_000, 10 * 60_000];
const AGE_TOPS_MS = [10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 43200].map(s => s * 1000);
const DAY_MS = 86_400_000;

/** How to write a value, and the round value at or above it for the top of the chart. */
const RATE = {
  format: (/** @type {number} */ value) => `${brief(value)}/s`,
  top(/** @type {number} */ value) {
    const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
    return power * ([1, 2, 5].find(step => step * power >= value) ?? 10);
  },
};
/** @type {typeof RATE} */
const AGE = {
  format: value => duration(value).replace(/ 0\w$/, ''),
  top: value => AGE_TOPS_MS.find(top => top >= value) ?? Math.ceil(value / DAY_MS) * DAY_MS,
};

/**
 * The stretches without a gap, as points in a square of 100.
 * @param {string} key
 * @param {number} spanMs
 * @param {number} top
 */
function stretches(key, spanMs, top) {
  const end = samples.at(-1)?.at ?? 0;
  /** @type {number[][][]} */
  const found = [[]];
  for (const { at, values } of samples) {
    if (key in values) found.at(-1)?.push([100 - 100 * (end - at) / spanMs, 100 - 100 * values[key] / top]);
    else found.push([]);
  }
  return found.filter(points => points.length > 1);
}

/**
 * @param {number[][]} points
 * @param {string} tone
 */
const curve = (points, tone) => svg('g', { class: tone },
  svg('polygon', { points: `${points[0][0]},100 ${points.join(' ')} ${points.at(-1)?.[0]},100` }),
  svg('polyline', { points: points.join(' ') }));

/**
 * @param {string} title
 * @param {typeof RATE} unit
 * @param {Series[]} series
 */
function chart(title, unit, series) {
  const latest = samples.at(-1) ?? { at: 0, values: {} };
  const spanMs = SPANS_MS.find(span => span >= latest.at - samples[0]?.at) ?? KEPT_MS;
  const peak = Math.max(0, ...samples.flatMap(({ values }) => series.map(({ key }) => values[key] ?? 0)));
  const top = unit.top(peak);
  return h('figure.card.chart', {},
    h('figcaption', {}, title),
    h('div.legend', {}, series.map(({ key, label, tone }) => h(`span.${tone}`, {},
      h('b', {}, key in latest.values ? unit.format(latest.values[key]) : '–'), ` ${label}`))),
    h('div.axis', {}, unit.format(top)),
    svg('svg', {
      viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img',
      'aria-label': `${title}: at most ${unit.format(peak)} in the last ${AGE.format(spanMs)}`,
    },
    svg('path', { class: 'grid', d: 'M0 0H100M0 50H100M0 100H100' }),
    ...series.flatMap(({ key, tone }) => stretches(key, spanMs, top).map(points => curve(points, tone)))),
    h('div.axis', {}, h('span', {}, `${AGE.format(spanMs)} ago`), h('span', {}, 'now')));
}

export const charts = () => h('div.charts', {},
  chart('Pending age', AGE, [{ key: 'oldest', label: 'oldest undecided', tone: 'warn' }]),
  chart('Decisions', RATE, [
    { key: 'committed', label: 'committed', tone: 'good' },
    { key: 'rolledBack', label: 'rolled back', tone: 'bad' }]),
  chart('Check-backs', RATE, [
    { key: 'checks', label: 'asked', tone: 'info' },
    { key: 'unknowns', label: 'unknown', tone: 'warn' }]),
  chart('Deliveries', RATE, [
    { key: 'delivered', label: 'delivered', tone: 'info' },
    { key: 'acked', label: 'acked', tone: 'good' }]));
