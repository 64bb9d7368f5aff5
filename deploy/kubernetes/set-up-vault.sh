#!/bin/sh
# Lets each deployment's sidecar read secret/DEPLOYMENT/*. Run it where "vault" is
# signed in as an administrator. It is safe to repeat.
set -eu

deployments="support"

vault secrets list | grep -q '^secret/' || vault secrets enable -path=secret kv-v2
vault auth list | grep -q '^kubernetes/' || vault auth enable kubernetes
vault write auth/kubernetes/config kubernetes_host=https://kubernetes.default.svc

for deployment in $deployments; do
	vault policy write "$deployment" - <<-EOF
		path "auth/token/renew-self" { capabilities = ["update"] }
		path "auth/token/revoke-self" { capabilities = ["update"] }
		path "secret/data/$deployment/*" { capabilities = ["read"] }
	EOF
	# The agent has a token of the same service account. Only the audience keeps it out.
	vault write "auth/kubernetes/role/$deployment" audience=vault \
		bound_service_account_namespaces=agents bound_service_account_names="$deployment" \
		token_policies="$deployment" token_no_default_policy=true token_ttl=1h token_max_ttl=24h
done
