name: local
listen: unix:/run/countersign/gate.sock
# compose.yaml publishes it on the host's loopback only.
admin: 0.0.0.0:8471
policy: ./policy
data: /var/lib/countersign

agents:
  agent: {token: "file:/run/secrets/agent.token", owner: operator}
people:
  operator: {token: "file:/run/secrets/operator.token"}
groups:
  default: {members: [operator]}
  operators: {members: [operator]}

targets:
  payments:
    labels: {env: prod}
    http:
      url: https://api.example.com
      auth: {bearer: "file:/run/secrets/payments.key"}
