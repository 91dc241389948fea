import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";

export default defineConfig(
  globalIgnores(["build/", ".deps/", "rust/target/"]),
  js.configs.recommended,
  {
    // A comment in the source cannot turn a rule off.
    linterOptions: { noInlineConfig: true },
    rules: {
      "array-callback-return": "error",
      eqeqeq: "error",
      "no-duplicate-imports": "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-shadow": "error",
      "no-throw-literal": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    files: ["web/*.js"],
    // index.html loads the libraries as classic scripts, which define these globals.
    languageOptions: {
      globals: { ...globals.browser, katex: "readonly", marked: "readonly", nacl: "readonly", Prism: "readonly" },
    },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Build elements with dom.js, so that a model's output is never parsed as HTML.",
        })),
      ],
    },
  },
);
