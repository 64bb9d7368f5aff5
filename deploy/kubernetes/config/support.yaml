name: support
# egress.nft names this address.
listen: 127.0.0.1:8470
# For probes and metrics. Nobody can sign in here.
admin: 0.0.0.0:8471
data: /var/lib/countersign
policy: /etc/countersign-policy
log: {format: json}
# Sized for the Redis beside it.
times: {keep: 7d}

ledger:
  url: rediss://redis.countersign.svc:6379
  ca: /secrets/ca.crt
  username: support
  password: file:/secrets/redis.password
signing_key: file:/secrets/signing.pem
trusted_keys:
  - {key: "file:/secrets/approvals.pub.pem", may: [approve]}

vault:
  address: https://vault.countersign.svc:8200
  ca: /secrets/ca.crt
  auth:
    kubernetes: {role: support, token_file: /var/run/secrets/kubernetes.io/serviceaccount/vault-token}

agents:
  support-bot: {service_account: agents/support}

targets:
  payments:
    labels: {env: prod}
    http:
      url: https://api.example.com
      auth: {bearer: "vault:secret/support/payments#key"}
