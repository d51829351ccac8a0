import js from '@eslint/js';
import typescript from 'typescript-eslint';

export default [
  { ignores: ['build', 'src/protocol/generated.ts'] },
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'max-lines-per-function': ['error', 80], 'prefer-const': 'error' } },
  ...typescript.configs.recommendedTypeChecked.map((config) => ({ ...config, files: ['**/*.ts'] })),
  {
    files: ['**/*.ts'],
    languageOptions: { parserOptions: { project: './tsconfig.json', tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/no-floating-promises': [
        'error',
        { allowForKnownSafeCalls: [{ from: 'package', package: 'node:test', name: ['describe', 'test'] }] },
      ],
    },
  },
];
