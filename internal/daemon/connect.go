package daemon

import (
	"tarry/config"
	"tarry/internal/cluster"
)

// Connect returns the cluster that cfg names. The caller must Close it.
func Connect(cfg config.Config) (*cluster.Pulsar, error) {
	return cluster.New(cluster.Options{ServiceURL: cfg.ServiceURL, AdminURL: cfg.AdminURL})
}
