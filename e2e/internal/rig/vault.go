package rig

// Vault is where Vault is, and how to log in.
type Vault struct {
	Address string    `yaml:"address"`
	CA      string    `yaml:"ca,omitempty"`
	Cache   string    `yaml:"cache,omitempty"`
	Auth    VaultAuth `yaml:"auth"`
}

// VaultAuth has one field set.
type VaultAuth struct {
	Token      string            `yaml:"token,omitempty"`
	AppRole    map[string]string `yaml:"approle,omitempty"`
	Kubernetes map[string]string `yaml:"kubernetes,omitempty"`
}

// OAuth2 is a target's client credentials grant.
type OAuth2 struct {
	TokenURL     string   `yaml:"token_url"`
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret"`
	Scopes       []string `yaml:"scopes,omitempty"`
}
