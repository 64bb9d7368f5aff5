// Reads {jwks, envelopes: [{envelope, now?}]} and prints each envelope's claims, or why it is refused.
import { json } from "node:stream/consumers";
import { createLocalJWKSet, jwtVerify } from "jose";

const { jwks, envelopes } = await json(process.stdin);
const keys = createLocalJWKSet(jwks);
const results = envelopes.map(({ envelope, now }) =>
  jwtVerify(envelope, keys, {
    algorithms: ["EdDSA"],
    typ: "countersign-envelope+jwt",
    currentDate: now ? new Date(now * 1000) : new Date(),
  }).then(
    ({ payload }) => ({ claims: payload }),
    (error) => ({ error: error.code ?? String(error) }),
  ),
);
console.log(JSON.stringify(await Promise.all(results)));
