// Reads [{blocks} or {view}] and prints, for each, what tsc holds against it as a value of Slack's own types.
import { resolve } from "node:path";
import { json } from "node:stream/consumers";
import ts from "typescript";

const documents = await json(process.stdin);
// As literals, so that an unknown property is an error too. The type Block, which accepts anything, is shut out.
const sources = new Map(
  documents.map(({ blocks, view }, i) => [
    resolve(`document-${i}.ts`),
    `import type { KnownBlock, ModalView } from "@slack/types";
     export const value: ${view ? `Omit<ModalView, "blocks"> & { blocks: KnownBlock[] }` : "KnownBlock[]"} = ${JSON.stringify(view ?? blocks)};`,
  ]),
);

const options = { strict: true, noEmit: true, skipLibCheck: true, types: [], lib: ["lib.es2022.d.ts"], module: ts.ModuleKind.NodeNext };
const host = ts.createCompilerHost(options);
const readFile = host.readFile;
host.readFile = (path) => sources.get(path) ?? readFile(path);
const program = ts.createProgram([...sources.keys()], options, host);

const results = [...sources.keys()].map((path) =>
  ts.getPreEmitDiagnostics(program, program.getSourceFile(path)).map((d) => ts.flattenDiagnosticMessageText(d.messageText, "\n")).join("\n"),
);
console.log(JSON.stringify(results));
