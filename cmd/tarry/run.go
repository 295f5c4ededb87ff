package main

import (
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"tarry/config"
	"tarry/internal/daemon"
)

// gcPercent is half of Go's default. A sidecar's heap is mostly buffers without
// pointers, which cost little to collect.
const gcPercent = 50

func init() { verbs = append(verbs, runVerb) }

func runVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the sidecar, the gateway or both",
		Long: "Run the sidecar, the gateway or both.\n\n" +
			"Every flag is also a key of the config file, and a variable: --service-url is TARRY_SERVICE_URL.",
		Example: "  tarry run --service-url pulsar://127.0.0.1:6650 --admin-url http://127.0.0.1:8080 --topic orders",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(cmd.Flags(), config.Run)
			if err != nil {
				return err
			}
			if os.Getenv("GOGC") == "" && !cfg.Gateway.Only {
				debug.SetGCPercent(gcPercent)
			}
			log := newLogger(cfg, cmd.ErrOrStderr())
			d, err := daemon.Open(cfg, log)
			if err != nil {
				return err
			}
			if err := d.Run(cmd.Context()); err != nil {
				return err
			}
			log.Info("stopped")
			return nil
		},
	}
	config.Flags(cmd.Flags(), config.Run)
	return cmd
}

func newLogger(cfg config.Config, to io.Writer) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(format)
	if cfg.LogJSON {
		encoder = zapcore.NewJSONEncoder(format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(to)), cfg.LogLevel))
}
