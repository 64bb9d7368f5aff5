package config

import (
	"crypto/ed25519"

	"github.com/countersign-dev/countersign/envelope"
)

func readSigningKey(v value) ed25519.PrivateKey {
	return parseKey(v, v.read(v.ownReference()), envelope.ParsePrivateKey, `make one with "openssl genpkey -algorithm ed25519"`)
}

var trusts = map[string]envelope.Trust{"propose": envelope.Propose, "approve": envelope.Approve}

func readTrustedKeys(v value) []envelope.TrustedKey {
	var keys []envelope.TrustedKey
	for _, item := range v.items() {
		s := item.section()
		key := s.need("key", `refer to a public key, such as "file:./old.pub.pem"`)
		trusted := envelope.TrustedKey{
			Key: parseKey(key, key.read(key.reference()), envelope.ParsePublicKey, `get the public half with "openssl pkey -pubout -in PRIVATE.pem"`),
		}
		const remedy = "list propose, approve or both"
		may := s.need("may", remedy)
		if may.node != nil && may.empty() {
			may.fault("is empty; %s", remedy)
		}
		for _, use := range may.items() {
			trusted.Trust |= trusts[use.oneOf("propose", "approve")]
		}
		s.close()
		keys = append(keys, trusted)
	}
	return keys
}

func parseKey[Key ~[]byte](v value, pem string, parse func([]byte) (Key, error), remedy string) Key {
	if pem == "" {
		return nil
	}
	key, err := parse([]byte(pem))
	if err != nil {
		v.fault("%v; %s", err, remedy)
	}
	return key
}
