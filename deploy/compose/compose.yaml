# One agent and its sidecar. The agent has no network: its only way out is the
# gate's socket. docs/deploy.md has the steps.
name: countersign

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  sidecar:
    <<: *confined
    image: countersign
    pull_policy: never
    # The folder and not its files, or a saved edit would not show.
    volumes:
      - {type: bind, source: ., target: /etc/countersign, read_only: true}
      - {type: volume, source: data, target: /var/lib/countersign}
      - {type: volume, source: gate, target: /run/countersign}
    secrets: [agent.token, operator.token, payments.key]
    ports: ["127.0.0.1:8471:8471"]
    healthcheck:
      test: [CMD, countersign, pauses]
      interval: 10s
    # Longer than times.drain.
    stop_grace_period: 40s

  agent:
    <<: *confined
    image: ${AGENT_IMAGE:?name your agent's image; docs/deploy.md says what it needs}
    user: "10000:10000"
    network_mode: none
    init: true
    environment:
      COUNTERSIGN_URL: unix:/run/countersign/gate.sock
      COUNTERSIGN_TOKEN_FILE: /run/secrets/agent.token
    volumes:
      - {type: volume, source: gate, target: /run/countersign, read_only: true, volume: {nocopy: true}}
    tmpfs: [/tmp]
    secrets: [agent.token]
    depends_on:
      sidecar: {condition: service_healthy}

volumes:
  data:
  gate:

secrets:
  agent.token: {file: ./tokens/agent.token}
  operator.token: {file: ./tokens/operator.token}
  payments.key: {file: ./tokens/payments.key}
