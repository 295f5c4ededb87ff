package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"tarry/internal/api"
	"tarry/internal/control"
)

func init() { verbs = append(verbs, adoptVerb) }

func adoptVerb() *cobra.Command {
	var request api.AdoptRequest
	cmd := &cobra.Command{
		Use:   "adopt TOPIC",
		Short: "Take over the delayed messages that a topic had before tarry, or since a drain",
		Long: "Take over the delayed messages that a topic had before tarry, or since a drain.\n" +
			"The sidecar does the work, and goes on if this command is stopped. Run it again to follow.",
		Example: "  tarry adopt orders --dry-run\n  tarry adopt orders",
	}
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only count")
	cmd.Flags().IntVar(&request.Rate, "rate", control.DefaultAdoptRate, "read at most `N` entries a second of each partition")
	return remoteVerb(cmd, func(ctx context.Context, r remote, args []string) error {
		request.Topic = args[0]
		p, err := r.follow(ctx, func() (api.Progress, error) { return r.Adopt(ctx, request) },
			func(p api.Progress) string { return fmt.Sprintf("%d entries read, %d messages filed", p.Read, p.Filed) })
		if err != nil {
			return err
		}
		verb := "Adopted"
		if request.DryRun {
			verb = "Would adopt"
		}
		err = r.print(p, func(t table) { t.row(fmt.Sprintf("%s %d messages, of %d entries read.", verb, p.Filed, p.Read)) })
		if err == nil && len(p.Problems) > 0 {
			return unmet("%s", strings.Join(p.Problems, "\n"))
		}
		return err
	})
}
