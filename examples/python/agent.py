"""Refund a charge through Countersign, with only the standard library.

    countersign run -- python3 agent.py CHARGE CENTS
"""

import json
import os
import sys
import urllib.error
import urllib.request

URL = os.environ.get("COUNTERSIGN_URL", "http://127.0.0.1:8470")
TOKEN = os.environ["COUNTERSIGN_TOKEN"]
TASK = os.environ.get("COUNTERSIGN_TASK", "example")


def call(path, body=None, headers=None):
    request = urllib.request.Request(
        URL + path,
        data=json.dumps(body).encode() if body else None,
        headers={"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json", **(headers or {})},
    )
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        problem = json.load(error)
        sys.exit(f"refused: {problem['detail']}. {problem['next']}")


charge, cents = sys.argv[1], int(sys.argv[2])
refund = json.dumps({"charge": charge, "amount": cents}, separators=(",", ":"))
action = call(
    "/v1/actions?wait=0s",
    {
        "task_id": TASK,
        "target": "payments",
        "arguments": {"method": "POST", "path": "/v1/refunds", "body": refund},
        "reason": "The customer was charged twice.",
    },
    # With a key, running this again after a crash finds the same action.
    {"Idempotency-Key": f"{TASK}/refund/{charge}/{cents}"},
)

while action["state"] in ("pending", "approved", "running"):
    print(f"{action['id']} is {action['state']}. {action['next']}", file=sys.stderr)
    action = call(f"/v1/actions/{action['id']}?wait=25s")

# Only "executed" has a result. After "unknown" it may have run, so nothing here proposes it again.
if action["state"] != "executed":
    sys.exit(f"{action['id']} is {action['state']}. {action['next']}")
print(action["result"]["body"], end="")
sys.exit(action["result"]["status"] >= 400)
