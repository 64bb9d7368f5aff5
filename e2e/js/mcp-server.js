// Runs a reference server: mcp-server.js LOG NAME ARGUMENT...
// Each tool call that it receives becomes a line of LOG: the process id and the tool.
import { appendFileSync } from "node:fs";
import { Server } from "node:net";
import { Protocol } from "@modelcontextprotocol/sdk/shared/protocol.js";

const [log, name] = process.argv.splice(2, 2);

const { connect } = Protocol.prototype;
Protocol.prototype.connect = function (transport) {
  transport.onmessage = ({ method, params }) => {
    if (method === "tools/call") appendFileSync(log, `${process.pid} ${params.name}\n`);
  };
  return connect.call(this, transport);
};

// Left alone, the HTTP transport listens on every interface.
const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`serving http://127.0.0.1:${this.address().port}/mcp`));
};

await import(`@modelcontextprotocol/server-${name}/dist/index.js`);
