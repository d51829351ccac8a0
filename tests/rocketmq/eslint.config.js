'use strict';

const { configs } = require('@eslint/js');

module.exports = [configs.recommended, {
  languageOptions: {
    sourceType: 'commonjs',
    globals: {
      Buffer: 'readonly', console: 'readonly', process: 'readonly', setTimeout: 'readonly',
    },
  },
  rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error', strict: 'error' },
}];
