api_addr           = "https://vault.countersign.svc:8200"
disable_clustering = true
# Restricted pods cannot lock memory. Keep swap off on the nodes.
disable_mlock = true

storage "file" {
  path = "/var/lib/vault/storage"
}

listener "tcp" {
  address       = "0.0.0.0:8200"
  tls_cert_file = "/secrets/tls.crt"
  tls_key_file  = "/secrets/tls.key"
}
