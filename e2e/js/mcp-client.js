// Drives an official MCP client. Takes {revision, url, headers} or {revision, command, args, env}
// in MCP_CLIENT, then answers each line of stdin with one of stdout: {result} or {error}.
import { createInterface } from "node:readline";

const { revision, url, headers, ...child } = JSON.parse(process.env.MCP_CLIENT);
const info = { name: "countersign-e2e", version: "1.0.0" };
// The tools as the client knows them: it lists again only when it is told to.
let known = [];
const listChanged = { tools: { debounceMs: 0, onChanged: (error, tools) => (known = tools ?? known) } };

// Version 1 of the SDK speaks the revisions with a handshake, and version 2 is held to the one without.
async function connect() {
  const legacy = revision < "2026-07-28";
  const { Client } = await import(legacy ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
  const client = new Client(info, legacy ? { listChanged } : { listChanged, versionNegotiation: { mode: { pin: revision } } });
  if (url) {
    const http = await import(legacy ? "@modelcontextprotocol/sdk/client/streamableHttp.js" : "@modelcontextprotocol/client");
    await client.connect(new http.StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
  } else {
    const stdio = await import(legacy ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");
    await client.connect(new stdio.StdioClientTransport(child));
  }
  known = (await client.listTools()).tools;
  return [client, (params, options) => (legacy ? client.callTool(params, undefined, options) : client.callTool(params, options))];
}

const [client, callTool] = await connect();
let started;
const commands = {
  tools: () => ({ tools: known }),
  call: (params) => callTool(params),
  start: (params) => {
    started = new AbortController();
    callTool(params, { signal: started.signal }).catch(() => {});
  },
  abandon: () => started.abort(),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { command, params } = JSON.parse(line);
  try {
    console.log(JSON.stringify({ result: await commands[command](params) }));
  } catch (error) {
    console.log(JSON.stringify({ error: { message: String(error) } }));
  }
}
await client.close();
