// Runs the conformance suite. It imports fs.globSync, which Node 20 lacks and no server scenario calls.
const { register } = require("node:module");

if (!require("node:fs").globSync) {
  const source = (code) => `data:text/javascript,${encodeURIComponent(code)}`;
  const fs = source(`export * from "node:fs"; export const globSync = undefined;`);
  register(
    source(`export const resolve = (name, context, next) =>
      next(name === "fs" && context.parentURL.includes("/conformance/dist/") ? ${JSON.stringify(fs)} : name, context);`),
  );
}
import("@modelcontextprotocol/conformance/dist/index.js");
