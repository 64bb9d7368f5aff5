#!/bin/sh
# Makes the fleet's keys, passwords and certificates in ./secrets, and keeps those that are there.
# To renew a certificate, delete its .crt and run this again. It needs OpenSSL 3.
set -eu
umask 077
mkdir -p "$(dirname "$0")/secrets"
cd "$(dirname "$0")/secrets"

deployments="support"

random() { [ -s "$1" ] || openssl rand -hex -out "$1" 32; }

certificate() {
	name=$1
	shift
	[ -s "$name.crt" ] || openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
		-subj "/CN=$name" -keyout "$name.key" -out "$name.crt" "$@"
}

certificate ca -days 3650 -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
for server in redis vault desk; do
	# The loopback names are for kubectl exec and port-forward.
	certificate "$server" -days 365 -CA ca.crt -CAkey ca.key -addext extendedKeyUsage=serverAuth \
		-addext "subjectAltName=DNS:$server.countersign.svc,DNS:localhost,IP:127.0.0.1"
done

# A signing key, and a Redis user for one deployment's keys or, with "*", for all.
instance() {
	[ -s "$1.pem" ] || openssl genpkey -algorithm ed25519 -out "$1.pem"
	openssl pkey -in "$1.pem" -pubout -out "$1.pub.pem"
	random "$1.password"
	hash=$(tr -d '\r\n' <"$1.password" | openssl dgst -sha256 -r | cut -c1-64)
	echo "user $1 on #$hash resetkeys resetchannels -@all" \
		"~countersign:{$2}:* &countersign:{$2}:changed ~countersign:{+common}:* &countersign:{+common}:changed" \
		"+eval +evalsha +info +time +type +wait +ping +select +cluster|shards +cluster|slots" \
		"+get +getrange +set +del +pexpire +pttl +hmget +hset +zadd +zrem +zremrangebylex +zrange" \
		"+xadd +xlen +xrange +xrevrange +xtrim +xdel +xinfo|stream +publish +subscribe +unsubscribe" >>users.acl
}

# Nobody can be this user, but Redis 7.0 replays the append-only file with its rights.
echo "user default off resetpass ~* &* +@all" >users.acl
instance approvals "*"
for deployment in $deployments; do
	instance "$deployment" "$deployment"
done
random operator.token

for token in slack-bot.token slack-app.token; do
	[ -s "$token" ] || echo "Still needed, from your Slack app: $PWD/$token"
done
