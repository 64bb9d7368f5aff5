// Refund a charge through Countersign, with no package. Node 26 runs this file as it is.
//
//     countersign run -- node agent.mts CHARGE CENTS

type Action = { id: string; state: string; next: string; result?: { status: number; body: string } };
type Problem = { detail: string; next: string };

const url = process.env.COUNTERSIGN_URL ?? "http://127.0.0.1:8470";
const task = process.env.COUNTERSIGN_TASK ?? "example";

function stop(message: string): never {
  console.error(message);
  process.exit(1);
}

async function call(path: string, body?: object, headers: Record<string, string> = {}): Promise<Action> {
  const response = await fetch(url + path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { Authorization: `Bearer ${process.env.COUNTERSIGN_TOKEN}`, "Content-Type": "application/json", ...headers },
  });
  if (!response.ok) {
    const problem = (await response.json()) as Problem;
    stop(`refused: ${problem.detail}. ${problem.next}`);
  }
  return (await response.json()) as Action;
}

const [charge, cents] = process.argv.slice(2);
let action = await call(
  "/v1/actions?wait=0s",
  {
    task_id: task,
    target: "payments",
    arguments: { method: "POST", path: "/v1/refunds", body: JSON.stringify({ charge, amount: Number(cents) }) },
    reason: "The customer was charged twice.",
  },
  // With a key, running this again after a crash finds the same action.
  { "Idempotency-Key": `${task}/refund/${charge}/${cents}` },
);

while (["pending", "approved", "running"].includes(action.state)) {
  console.error(`${action.id} is ${action.state}. ${action.next}`);
  action = await call(`/v1/actions/${action.id}?wait=25s`);
}

// Only "executed" has a result. After "unknown" it may have run, so nothing here proposes it again.
if (action.state !== "executed" || !action.result) stop(`${action.id} is ${action.state}. ${action.next}`);
process.stdout.write(action.result.body);
process.exitCode = action.result.status >= 400 ? 1 : 0;
