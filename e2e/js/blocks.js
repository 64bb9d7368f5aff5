// Reads [{blocks} or {view}] and prints, for each, what tsc holds against it as a value of Slack's own types.
import { spawnSync } from "node:child_process";
import { mkdtempDisposableSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";

const documents = await json(process.stdin);
const packages = join(import.meta.dirname, "node_modules");
using folder = mkdtempDisposableSync(join(tmpdir(), "blocks-"));
symlinkSync(packages, join(folder.path, "node_modules"));

// As literals, so that an unknown property is an error too. The type Block, which accepts anything, is shut out.
const files = documents.map(({ blocks, view }, i) => {
  const file = `document-${i}.ts`;
  writeFileSync(
    join(folder.path, file),
    `import type { KnownBlock, ModalView } from "@slack/types";
     export const value: ${view ? `Omit<ModalView, "blocks"> & { blocks: KnownBlock[] }` : "KnownBlock[]"} = ${JSON.stringify(view ?? blocks)};`,
  );
  return file;
});

const options = ["--strict", "--noEmit", "--skipLibCheck", "--lib", "esnext", "--module", "nodenext", "--pretty", "false"];
const tsc = spawnSync(process.execPath, [join(packages, "typescript/bin/tsc"), ...options, ...files], { cwd: folder.path, encoding: "utf8" });

// A diagnostic starts with its file's name and continues on indented lines.
const diagnostics = tsc.stdout.match(/^\S.*(\n .*)*/gm) ?? [];
const results = files.map((file) => diagnostics.filter((text) => text.startsWith(`${file}(`)).join("\n"));
if (tsc.status !== 0 && !results.some(Boolean)) {
  throw new Error(`tsc failed: ${tsc.error ?? tsc.stdout + tsc.stderr}`);
}
console.log(JSON.stringify(results));
