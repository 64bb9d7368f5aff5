// LIBRARY METHOD URL BODY: sends a request with fetch or node:https, in their default settings.
import { once } from "node:events";
import https from "node:https";
import { text } from "node:stream/consumers";

const [library, method, url, body] = process.argv.slice(2);
const headers = { "Content-Type": "application/json" };

async function send() {
  if (library === "fetch") {
    const response = await fetch(url, { method, headers, body });
    return [response.status, await response.text()];
  }
  const request = https.request(url, { method, headers: { ...headers, "Content-Length": body.length } });
  const [response] = await once(request.end(body), "response");
  return [response.statusCode, await text(response)];
}

const [status, answer] = await send();
console.log(status, answer);
process.exitCode = status >= 400 ? 1 : 0;
