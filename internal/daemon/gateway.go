package daemon

import (
	"crypto/tls"
	"fmt"

	"tarry/config"
	"tarry/internal/gateway"
)

func (d *Daemon) openGateway(cfg config.Config) (err error) {
	g := cfg.Gateway
	options := gateway.Config{
		ServiceURL: cfg.ServiceURL, Advertise: g.Advertise,
		MaxConnections: g.MaxConnections, MaxMappedIDs: g.MaxMappedIDs, HandshakeTimeout: g.HandshakeTimeout,
	}
	if g.TLSCert != "" {
		cert, err := tls.LoadX509KeyPair(g.TLSCert, g.TLSKey)
		if err != nil {
			return fmt.Errorf("gateway-tls-cert: %w", err)
		}
		options.TLS = &tls.Config{Certificates: []tls.Certificate{cert}}
	}
	d.gateway = gateway.New(options, d.log)
	d.clients, err = d.listen("gateway", g.Listen)
	return err
}
