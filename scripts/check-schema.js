// Usage: node check-schema.js SCHEMA.json FILE.json
"use strict";

const { readFileSync } = require("fs");
const Ajv = require("ajv");

const [schema, data] = process.argv.slice(2).map((path) => JSON.parse(readFileSync(path, "utf8")));
const validator = new Ajv();
if (!validator.validate(schema, data)) {
  console.error(validator.errorsText());
  process.exitCode = 1;
}
