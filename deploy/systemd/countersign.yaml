name: local
# egress.nft names this address.
listen: 127.0.0.1:8470
admin: 127.0.0.1:8471
policy: ./policy
data: /var/lib/countersign

agents:
  agent: {token: "file:/run/credentials/countersign.service/agent.token", owner: operator}
people:
  operator: {token: "file:/run/credentials/countersign.service/operator.token"}
groups:
  default: {members: [operator]}
  operators: {members: [operator]}

targets:
  payments:
    labels: {env: prod}
    http:
      url: https://api.example.com
      auth: {bearer: "file:/run/credentials/countersign.service/payments.key"}
