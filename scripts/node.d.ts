// The little that the project's Node scripts use. Debian packages no declarations for these.
declare const process: { argv: string[]; exitCode: number };
declare const console: { log(text: string): void; error(text: string): void };

declare module "fs" {
  function readFileSync(path: string, encoding: "utf8"): string;
}

declare module "css-tree" {
  interface Node {
    type: string;
    property: string;
    value: Node;
    loc: { start: { line: number } };
  }
  interface Options {
    positions: boolean;
    onParseError(error: Error & { line: number }): void;
  }
  function parse(text: string, options: Options): Node;
  function walk(tree: Node, visit: (node: Node) => void): void;
  function generate(node: Node): string;
  const lexer: {
    checkPropertyName(name: string): Error | undefined;
    matchProperty(name: string, value: Node): { error: Error | null };
  };
}

declare module "ajv" {
  class Ajv {
    validate(schema: unknown, data: unknown): boolean;
    errorsText(): string;
  }
  export = Ajv;
}
