package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"tarry/internal/api"
	"tarry/internal/control"
)

func init() { verbs = append(verbs, getVerb) }

func getVerb() *cobra.Command {
	cmd := &cobra.Command{Use: "get TOPIC ID", Short: "Trace one message", Example: "  tarry get orders 18:0:-1"}
	withPayload := cmd.Flags().Bool("payload", false, "show the payload too, which needs the admin role")
	return remoteVerb(cmd, func(ctx context.Context, r remote, args []string) error {
		m, err := r.Get(ctx, args[0], args[1], *withPayload)
		if err == nil {
			err = r.print(m, func(t table) { messageRows(t, m) })
		}
		if err == nil && slices.Contains([]control.State{control.StateUnknown, control.StateNotServed, control.StateRebuilding}, m.State) {
			return unmet("not found")
		}
		return err
	})
}

func messageRows(t table, m api.Message) {
	field := func(name, value string) {
		if value != "" {
			t.row(name, value)
		}
	}
	field("topic", m.Topic)
	field("id", m.ID)
	field("state", words(m.State))
	field("detail", oneLine(m.Detail))
	field("due", api.Stamp(m.DueAt))
	if m.Rescheduled > 0 {
		field("reschedules", fmt.Sprint(m.Rescheduled))
	}
	field("bucket", m.Bucket)
	field("copy topic", m.CopyTopic)
	field("copy id", m.CopyID)
	field("key", m.Key)
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		field("property", name+"="+m.Properties[name])
	}
	field("payload", string(m.Payload))
}
