package config

// Access is who may use the HTTP API, and how it is reached.
type Access struct{}

func accessSettings(c *Config) []setting {
	return []setting{
		{"http", Remote, "ADDR", "127.0.0.1:7650", "the sidecar's HTTP address", one(&c.HTTP, address)},
	}
}

// checkAccess returns the problems of serving HTTP with these settings.
func (c Config) checkAccess(map[string]bool) []error { return nil }
