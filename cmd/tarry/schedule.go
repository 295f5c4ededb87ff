package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tarry/internal/api"
	"tarry/internal/control"
	"tarry/internal/schedule"
)

func init() { verbs = append(verbs, scheduleVerb) }

func scheduleVerb() *cobra.Command {
	cmd := &cobra.Command{Use: "schedule", Short: "Send a message again and again, by a cron expression or an interval", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error { return cmd.Help() }
	cmd.AddCommand(
		setScheduleVerb(), listSchedulesVerb(), getScheduleVerb(), previewVerb(),
		changeScheduleVerb(api.Pause, "Stop a schedule until it is resumed"),
		changeScheduleVerb(api.Resume, "Let a paused schedule go on, from now"),
		changeScheduleVerb(api.Delete, "Delete a schedule"),
	)
	return cmd
}

func timesFlags(cmd *cobra.Command, in *schedule.Input) {
	cmd.Flags().StringVar(&in.Cron, "cron", "", "when it fires, as an `EXPRESSION` of five fields, six with seconds first, or such as @daily")
	cmd.Flags().StringVar(&in.Zone, "zone", "", "the `ZONE` of the expression, such as Europe/Berlin (default UTC)")
	cmd.Flags().StringVar(&in.Every, "every", "", "fire after each `DURATION`, in place of --cron")
	cmd.Flags().StringVar(&in.Start, "start", "", "fire at this `TIME` at the earliest")
	cmd.Flags().StringVar(&in.End, "end", "", "fire at this `TIME` at the latest")
	cmd.PreRunE = func(*cobra.Command, []string) error { return notEmpty(cmd, "zone", "start", "end") }
}

func setScheduleVerb() *cobra.Command {
	var request api.ScheduleRequest
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Make a schedule, or change the one of that name",
		Example: "  tarry schedule set bill-1042 --topic billing --cron '0 9 1 * *' --zone Europe/Berlin --payload 1042\n" +
			"  tarry schedule set poll --topic jobs --every 90s",
	}
	cmd.Flags().StringVar(&request.Topic, "topic", "", "the `TOPIC` that gets its messages")
	timesFlags(cmd, &request.Input)
	cmd.Flags().Int64Var(&request.Count, "count", 0, "fire at most `N` times in all; 0 is for ever")
	cmd.Flags().StringVar(&request.Missed, "missed", string(schedule.Last), "`WHICH` of the firings that fell in an outage follow it: all, last or none")
	content := contentFlags(cmd)
	return remoteVerb(cmd, func(ctx context.Context, r remote, args []string) (err error) {
		request.Name = args[0]
		request.Content, err = content()
		if err != nil {
			return err
		}
		return r.printSchedule(r.SetSchedule(ctx, request))
	})
}

func getScheduleVerb() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: "Show a schedule and its next firing"}
	return remoteVerb(cmd, func(ctx context.Context, r remote, args []string) error {
		return r.printSchedule(r.Schedule(ctx, args[0]))
	})
}

func changeScheduleVerb(change, short string) *cobra.Command {
	cmd := &cobra.Command{Use: change + " NAME", Short: short}
	return remoteVerb(cmd, func(ctx context.Context, r remote, args []string) error {
		s, err := r.ChangeSchedule(ctx, change, args[0])
		if err == nil && change == api.Delete {
			return r.print(s, func(t table) { t.row(s.Name, "deleted") })
		}
		return r.printSchedule(s, err)
	})
}

func (r remote) printSchedule(s api.Schedule, err error) error {
	if errors.Is(err, control.ErrNoSchedule) {
		return unmet("%w", err)
	} else if err != nil {
		return err
	}
	return r.print(s, func(t table) {
		t.field("name", s.Name)
		t.field("topic", s.Topic)
		t.field("fires", when(s))
		t.field("next", next(s))
		t.field("next id", s.NextID)
		t.field("start", inZone(s, s.Start))
		t.field("end", inZone(s, s.End))
		t.field("fired", fired(s))
		t.field("last", inZone(s, s.LastAt))
		t.field("missed", string(s.Missed))
		t.content(s.Key, s.Properties)
	})
}

func when(s api.Schedule) string {
	if s.Every != "" {
		return "every " + s.Every
	}
	return s.Cron + " in " + s.Zone
}

func next(s api.Schedule) string { return cmp.Or(inZone(s, s.NextAt), "paused") }

func fired(s api.Schedule) string {
	return strings.TrimSuffix(fmt.Sprintf("%d of %d", s.Fired, s.Count), " of 0")
}

// inZone writes a time as the clocks of a schedule's zone show it. The zero time is "".
func inZone(s api.Schedule, at time.Time) string {
	zone, err := schedule.Zone(s.Zone)
	if err != nil || at.IsZero() {
		return api.Stamp(at)
	}
	return at.In(zone).Format(time.RFC3339Nano)
}

func listSchedulesVerb() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List schedules by name"}
	topic := cmd.Flags().String("topic", "", "only those of this `TOPIC`")
	pages := pageFlags(cmd, "schedules")
	return remoteVerb(cmd, func(ctx context.Context, r remote, _ []string) (err error) {
		var all api.Schedules
		all.Schedules, all.Next, err = readPages(pages, func(page string, size int) ([]api.Schedule, string, error) {
			part, err := r.Schedules(ctx, *topic, page, size)
			return part.Schedules, part.Next, err
		})
		if err != nil {
			return err
		}
		defer r.noteMore(all.Next)
		return r.print(all, func(t table) {
			t.row("NAME", "FIRES", "NEXT", "FIRED", "TOPIC")
			for _, s := range all.Schedules {
				t.row(s.Name, when(s), next(s), fired(s), s.Topic)
			}
		})
	})
}

func previewVerb() *cobra.Command {
	var in schedule.Input
	cmd := &cobra.Command{
		Use:     "preview",
		Short:   "Print when a schedule would fire; this needs no sidecar",
		Example: "  tarry schedule preview --cron '30 2 * * *' --zone Europe/Berlin --from 2030-03-30T00:00:00Z --count 3",
		Args:    cobra.NoArgs,
	}
	timesFlags(cmd, &in)
	from := cmd.Flags().String("from", "", "the firings after this `TIME` (default now)")
	count := cmd.Flags().Int("count", schedule.Previewed, "print `N` of them")
	out := remote{cmd: cmd}
	cmd.Flags().BoolVar(&out.asJSON, "json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) error {
		p, err := in.Preview(*from, *count, time.Now())
		if err != nil {
			return err
		}
		return out.print(p, func(t table) {
			for _, at := range p.Times {
				t.row(at.Format(time.RFC3339Nano), at.Format("Mon"))
			}
		})
	}
	return cmd
}
