// Finds cycles of includes and crowded folders. A module is a header with the source file beside it.
'use strict';

const fs = require('node:fs');
const path = require('node:path');

const MOST_MODULES_IN_A_FOLDER = 14;

/** @typedef {Map<string, string>} Sources  The text of each file, by its path from the root. */
/** @typedef {Map<string, Map<string, string[]>>} Graph  From node to node, the includes that link them. */

/** @param {string} root @param {string[]} folders @returns {Sources} */
function readSources(root, folders) {
  const files = folders.flatMap(folder =>
    fs.readdirSync(path.join(root, folder), { recursive: true, encoding: 'utf8' }).map(file => `${folder}/${file}`));
  return new Map(files.filter(file => /\.(h|c|cc)$/.test(file)).sort()
    .map(file => [file, fs.readFileSync(path.join(root, file), 'utf8')]));
}

/** @param {string} file @returns {string} */
const moduleOf = file => file.replace(/\.\w+$/, '');

/** The project's files that each file includes. @param {Sources} sources @returns {[string, string][]} */
function includesOf(sources) {
  const publicHeaders = new Map([...sources.keys()].map(file => [file.replace(/^.*\/include\//, ''), file]));
  /** @type {[string, string][]} */
  const includes = [];
  for (const [file, text] of sources) {
    for (const [, name] of text.matchAll(/^\s*#\s*include\s*["<]([^">]+)/gm)) {
      const target = [path.join(path.dirname(file), name), name, publicHeaders.get(name) ?? '']
        .find(candidate => sources.has(candidate));
      if (target) includes.push([file, target]);
    }
  }
  return includes;
}

/**
 * Links the two entries that an include joins in the deepest folder that holds both of its files.
 * Each is a module or a subfolder, so a cycle at any depth is a cycle among siblings.
 * @param {Sources} sources @returns {Graph}
 */
function siblingGraph(sources) {
  /** @type {Graph} */
  const graph = new Map();
  for (const [file, target] of includesOf(sources)) {
    const [from, to] = [file, target].map(each => moduleOf(each).split(/(?<=\/)/));
    const depth = from.findIndex((part, index) => part !== to[index]);
    if (depth < 0) continue;
    const [user, used] = [from, to].map(parts => parts.slice(0, depth + 1).join(''));
    const links = graph.get(user) ?? new Map();
    graph.set(user, links.set(used, [...links.get(used) ?? [], `${file} includes ${target}`]));
  }
  return graph;
}

/** @param {Graph} graph @param {string} start @returns {string[] | undefined} Ends with `start` again. */
function shortestCycle(graph, start) {
  const routes = new Map([[start, [start]]]);
  for (const [node, route] of routes) {
    for (const next of graph.get(node)?.keys() ?? []) {
      if (next === start) return [...route, start];
      if (!routes.has(next)) routes.set(next, [...route, next]);
    }
  }
  return undefined;
}

/** Describes the shortest cycle through each node that is on one. @param {Sources} sources @returns {string[]} */
function findCycles(sources) {
  const graph = siblingGraph(sources);
  /** @type {Map<string, string>} */
  const found = new Map();
  for (const node of graph.keys()) {
    const cycle = shortestCycle(graph, node);
    if (!cycle) continue;
    const members = cycle.slice(1).sort().join(' ');
    const steps = cycle.slice(1).map((next, index) => {
      const [first, ...others] = graph.get(cycle[index])?.get(next) ?? [];
      return `  ${first}${others.length > 0 ? ` (and ${others.length} more)` : ''}`;
    });
    if (!found.has(members)) found.set(members, [cycle.join(' -> '), ...steps].join('\n'));
  }
  return [...found.values()];
}

/** @param {Sources} sources @returns {string[]} */
function findCrowdedFolders(sources) {
  const folders = [...new Set([...sources.keys()].map(moduleOf))].map(name => path.dirname(name));
  return [...new Set(folders)].flatMap(folder => {
    const count = folders.filter(each => each === folder).length;
    return count > MOST_MODULES_IN_A_FOLDER
      ? [`${folder}/ has ${count} modules side by side; the limit is ${MOST_MODULES_IN_A_FOLDER}`] : [];
  });
}

module.exports = { findCrowdedFolders, findCycles, readSources };
