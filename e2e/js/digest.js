// Reads {profile, documents} and prints each document's canonical form and digest.
import { createHash } from "node:crypto";
import { json } from "node:stream/consumers";
import canonicalize from "canonicalize";

const { profile, documents } = await json(process.stdin);
const results = documents.map((document) => {
  const canonical = canonicalize(JSON.parse(document));
  const hash = createHash("sha256").update(`${profile}\0${canonical}`);
  return { canonical, digest: `sha256:${hash.digest("hex")}` };
});
console.log(JSON.stringify(results));
