name: approvals
listen: 127.0.0.1:8470
admin: 0.0.0.0:8471
tls:
  admin: {cert: /secrets/tls.crt, key: "file:/secrets/tls.key"}
data: /var/lib/countersign
log: {format: json}

ledger:
  url: rediss://redis.countersign.svc:6379
  ca: /secrets/ca.crt
  username: approvals
  password: file:/secrets/redis.password
signing_key: file:/secrets/signing.pem
trusted_keys:
  - {key: "file:/secrets/support.pub.pem", may: [propose]}
audit: {archive: /var/lib/countersign/archive}

slack:
  bot_token: file:/secrets/slack-bot.token
  app_token: file:/secrets/slack-app.token
# Put your own member and channel ids here.
people:
  operator: {slack: U0123, token: "file:/secrets/operator.token"}
groups:
  default: {members: [operator], channel: C0123}
  operators: {members: [operator], channel: C0123}
