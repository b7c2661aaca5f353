// Checks style sheets: their syntax, each property and value against the CSS specifications, and
// that each variable is set by one of the files named, which may include scripts.
"use strict";

const { readFileSync } = require("fs");
const csstree = require("css-tree");

const paths = process.argv.slice(2);
const everything = paths.map((path) => readFileSync(path, "utf8")).join("\n");
const variables = new Set([...everything.matchAll(/(--[\w-]+)(?::|",)/g)].map((match) => match[1]));

/**
 * @param {import("css-tree").Node} declaration
 * @returns {string | undefined} what is wrong with it
 */
function checkDeclaration({ property, value }) {
  if (property.startsWith("--")) return undefined;
  const text = csstree.generate(value);
  const used = [...text.matchAll(/var\((--[\w-]+)/g)].map((match) => match[1]);
  const unset = used.find((name) => !variables.has(name));
  if (unset) return `${unset} is never set`;
  // css-tree cannot match a value that is computed.
  if (/\b(var|min|max|clamp)\(/.test(text))
    return csstree.lexer.checkPropertyName(property)?.message;
  return csstree.lexer.matchProperty(property, value).error?.message;
}

for (const path of paths.filter((name) => name.endsWith(".css"))) {
  /** @type {(line: number, problem: string | undefined) => void} */
  const report = (line, problem) => {
    if (!problem) return;
    console.error(`${path}:${line}: ${problem}`);
    process.exitCode = 1;
  };
  const tree = csstree.parse(readFileSync(path, "utf8"), {
    positions: true,
    onParseError: (error) => report(error.line, error.message),
  });
  csstree.walk(tree, (node) => {
    if (node.type === "Declaration") report(node.loc.start.line, checkDeclaration(node));
  });
}
