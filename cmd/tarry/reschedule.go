package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"tarry/internal/api"
	"tarry/internal/control"
)

func init() { verbs = append(verbs, rescheduleVerb) }

func rescheduleVerb() *cobra.Command {
	var request api.RescheduleRequest
	cmd := &cobra.Command{
		Use:     "reschedule TOPIC ID",
		Short:   "Give a waiting message, or those with a key, a new due time",
		Example: "  tarry reschedule orders 18:0:-1 --after 2h\n  tarry reschedule orders --key order-1042 --at 2030-01-31T09:00:00Z",
	}
	cmd.Flags().StringVar(&request.At, "at", "", "the new due `TIME`")
	cmd.Flags().StringVar(&request.After, "after", "", "the new due time, as a `DURATION` from now")
	cmd.Flags().StringVar(&request.Key, "key", "", "in place of an ID, every waiting message with this `KEY`")
	return keyedVerb(cmd, func(ctx context.Context, r remote, topic, id string) error {
		if (request.At == "") == (request.After == "") {
			return errors.New("give the new due time as either --at TIME or --after DURATION")
		}
		request.Topic, request.ID = topic, id
		result, err := r.Reschedule(ctx, request)
		if err == nil {
			err = r.print(result, func(t table) { t.row(cmp.Or(result.Key, result.ID), outcome(result)) })
		}
		if err == nil && result.Outcome != control.Rescheduled {
			return unmet("not rescheduled")
		}
		return err
	})
}
