import js from "@eslint/js";

// TypeScript knows the browser's globals, and checks the names.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
