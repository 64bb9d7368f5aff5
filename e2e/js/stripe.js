// URL refund AMOUNT | URL forget CUSTOMER. The URL is the target's at the sidecar, or its own behind a proxy.
import https from "node:https";
import Stripe from "stripe";

const [base, step, value] = process.argv.slice(2);
const { hostname: host, port, protocol } = new URL(base);

// The SDK has no setting for a base path, and its own agent ignores proxy variables.
const rebased = (url, init) => fetch(url.replace(/^https?:\/\/[^/]+/, base), init);
const transport = protocol === "https:" ? { httpAgent: https.globalAgent } : { httpClient: Stripe.createFetchHttpClient(rebased) };
const stripe = new Stripe(process.env.COUNTERSIGN_TOKEN, { host, port, ...transport, maxNetworkRetries: 20, telemetry: false });

let requests = 0;
stripe.on("request", () => console.log(requests++ ? "retry" : "request"));

try {
  const answer = await (step === "refund" ? stripe.refunds.create({ charge: "ch_1", amount: Number(value) }) : stripe.customers.del(value));
  console.log(answer.status);
} catch (error) {
  console.log(error.type, error.message);
  process.exitCode = 1;
}
