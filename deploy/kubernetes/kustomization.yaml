# Run make-secrets.sh first. docs/deploy.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [namespaces.yaml, accounts.yaml, network.yaml, redis.yaml, vault.yaml, desks.yaml, support.yaml]

# Point these at your own registry.
images:
  - {name: countersign, newName: countersign, newTag: dev}
  - {name: countersign-egress, newName: countersign-egress, newTag: dev}
  - {name: support-bot, newName: support-bot, newTag: dev}

# Countersign reloads its files in place. A new name would restart every agent.
generatorOptions: {disableNameSuffixHash: true}

configMapGenerator:
  - {namespace: countersign, name: redis, files: [config/redis.conf]}
  - {namespace: countersign, name: vault, files: [config/vault.hcl]}
  - {namespace: countersign, name: desk, files: [countersign.yaml=config/desk.yaml]}
  - {namespace: agents, name: support, files: [countersign.yaml=config/support.yaml]}
  - {namespace: agents, name: support-policy, files: [policy/policy.rego]}

secretGenerator:
  - namespace: countersign
    name: redis
    files: [secrets/users.acl, tls.crt=secrets/redis.crt, tls.key=secrets/redis.key]
  - namespace: countersign
    name: vault
    files: [secrets/ca.crt, tls.crt=secrets/vault.crt, tls.key=secrets/vault.key]
  - namespace: countersign
    name: desk
    files:
      - secrets/ca.crt
      - tls.crt=secrets/desk.crt
      - tls.key=secrets/desk.key
      - signing.pem=secrets/approvals.pem
      - redis.password=secrets/approvals.password
      - secrets/support.pub.pem
      - secrets/operator.token
      - secrets/slack-bot.token
      - secrets/slack-app.token
  - namespace: agents
    name: support
    files:
      - secrets/ca.crt
      - signing.pem=secrets/support.pem
      - redis.password=secrets/support.password
      - secrets/approvals.pub.pem
