package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"tarry/config"
	"tarry/internal/api"
)

func init() { verbs = append(verbs, statusVerb) }

func statusVerb() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running sidecar's shards, levels and topics",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(cmd.Flags(), config.Remote)
			if err != nil {
				return err
			}
			status, err := api.Client{URL: "http://" + cfg.HTTP}.Status(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				out := json.NewEncoder(cmd.OutOrStdout())
				out.SetIndent("", "  ")
				return out.Encode(status)
			}
			return printStatus(cmd.OutOrStdout(), status)
		},
	}
	config.Flags(cmd.Flags(), config.Remote)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printStatus(to io.Writer, s api.Status) error {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) } // Flush reports errors
	state := "ready"
	if !s.Ready {
		state = "not ready: " + s.NotReady
	}
	line("tarry %s is %s", s.Version, state)
	if s.ClockSkewSeconds != 0 {
		line("This machine's clock is %+.0f s from the brokers'.", s.ClockSkewSeconds)
	}
	if g := s.Gateway; g != nil {
		line("Gateway: %d connections, %d IDs restored", g.Connections, g.Restored)
	}
	if len(s.Shards) == 0 {
		return w.Flush()
	}
	line("\nSHARD\tOWNER")
	for _, shard := range s.Shards {
		owner := cmp.Or(shard.Owner, "none")
		if shard.Owned {
			owner += " (this instance)"
		}
		line("%d\t%s", shard.Shard, owner)
	}
	line("\nLEVEL\tBUCKETS\tWAITING")
	for _, l := range s.Levels {
		line("%s\t%d\t%d", l.Level, l.Buckets, l.Waiting)
	}
	line("\nTOPIC\tSTATE\tWAITING\tFILED\tREWRITTEN\tNOTE")
	for _, t := range s.Topics {
		note := strings.Join(strings.Fields(cmp.Or(t.Blocked, t.Detail)), " ")
		line("%s\t%s\t%d\t%d\t%d\t%s", t.Topic, t.State, t.Waiting, t.Filed, t.Rewritten, note)
	}
	for _, b := range s.Buckets {
		if b.Damaged {
			line("\nBucket %s has a damaged block, and is kept with %d messages.", b.Name, b.Waiting)
		}
	}
	return w.Flush()
}
