'use strict';

const { configs } = require('@eslint/js');
const globals = require('globals');

const PAGE = 'tools/escrowctl/console/page/**/*.js';

module.exports = [configs.recommended, {
  rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error', strict: 'error' },
}, {
  ignores: [PAGE],
  languageOptions: { sourceType: 'commonjs', globals: globals.node },
}, {
  files: [PAGE],
  languageOptions: { globals: globals.browser },
  rules: {
    'no-restricted-properties': ['error', ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map(
      property => ({ property, message: 'Build nodes with h(), so that text stays text.' }))],
  },
}];
