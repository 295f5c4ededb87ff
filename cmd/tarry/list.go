package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"tarry/internal/api"
)

func init() { verbs = append(verbs, listVerb) }

func listVerb() *cobra.Command {
	var span api.Range
	cmd := &cobra.Command{
		Use:     "list TOPIC",
		Short:   "List waiting messages in due order",
		Example: "  tarry list orders --before +1h\n  tarry list orders --key order-1042",
	}
	dueRange(cmd, &span)
	cmd.Flags().StringVar(&span.Key, "key", "", "only messages with this `KEY`")
	pages := pageFlags(cmd, "messages")
	return remoteVerb(cmd, func(ctx context.Context, r remote, args []string) (err error) {
		if err := notEmpty(cmd, "key"); err != nil {
			return err
		}
		span.Topic = args[0]
		var all api.Page
		all.Messages, all.Next, err = readPages(pages, func(page string, size int) ([]api.Message, string, error) {
			part, err := r.List(ctx, span, page, size)
			return part.Messages, part.Next, err
		})
		if err != nil {
			return err
		}
		defer r.noteMore(all.Next)
		return r.print(all, func(t table) {
			t.row("ID", "DUE", "KEY")
			for _, m := range all.Messages {
				t.row(m.ID, api.Stamp(m.DueAt), cmp.Or(m.Key, "-"))
			}
		})
	})
}
