package config

// Security is how tarry proves itself to the cluster, and what it trusts.
type Security struct{}

func securitySettings(*Config) []setting { return nil }

// checkSecurity returns the problems of reaching the cluster with these settings.
func (c Config) checkSecurity(map[string]bool) []error { return nil }
