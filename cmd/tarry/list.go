package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"tarry/internal/api"
)

func init() { verbs = append(verbs, listVerb) }

func listVerb() *cobra.Command {
	var span api.Range
	cmd := &cobra.Command{Use: "list TOPIC", Short: "List waiting messages in due order", Example: "  tarry list orders --before +1h"}
	dueRange(cmd, &span)
	limit := cmd.Flags().Int("limit", api.DefaultPage, "list at most `N` messages; 0 lists all")
	page := cmd.Flags().String("page", "", "go on from where an earlier listing stopped, by the `TOKEN` that it gave")
	return remoteVerb(cmd, func(ctx context.Context, r remote, args []string) error {
		if *limit < 0 {
			return fmt.Errorf("--limit: %d is negative", *limit)
		}
		span.Topic = args[0]
		all := api.Page{Messages: []api.Message{}, Next: *page}
		for more := true; more; more = all.Next != "" && len(all.Messages) != *limit {
			size := api.MaxPage
			if *limit > 0 {
				size = min(size, *limit-len(all.Messages))
			}
			part, err := r.List(ctx, span, all.Next, size)
			if err != nil {
				return err
			}
			all = api.Page{Messages: append(all.Messages, part.Messages...), Next: part.Next}
		}
		err := r.print(all, func(t table) {
			t.row("ID", "DUE", "KEY")
			for _, m := range all.Messages {
				t.row(m.ID, api.Stamp(m.DueAt), cmp.Or(m.Key, "-"))
			}
		})
		if all.Next != "" && !r.asJSON {
			r.note("There are more: add --limit 0 for all, or --page %s", all.Next)
		}
		return err
	})
}
