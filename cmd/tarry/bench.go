package main

import (
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tarry/bench"
	"tarry/internal/localbroker"
	"tarry/internal/parse"
)

func init() { verbs = append(verbs, benchVerb) }

func benchVerb() *cobra.Command {
	var o bench.Options
	cmd := &cobra.Command{
		Use:   "bench [SCENARIO...]",
		Short: "Measure tarry beside the broker's own trackers",
		Long: "Measure tarry beside the broker's own trackers, and check every message.\n\n" +
			"Without a scenario it runs all but repeats and chaos, which takes over an hour. Each has a load of its\n" +
			"own, which the flags change. Runs with the same --out add up to one report.\n\n" + bench.Describe(),
		Example: "  tarry bench backlog --count 100000\n  tarry bench steady burst --subject tarry\n  tarry bench midnight --runs 3",
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Scenarios, o.Out, o.Progress = args, cmd.OutOrStdout(), cmd.ErrOrStderr()
			o.Adjust = func(l *bench.Load) {
				own := pflag.NewFlagSet("", pflag.ContinueOnError)
				loadFlags(own, l)
				cmd.Flags().Visit(func(given *pflag.Flag) {
					if f := own.Lookup(given.Name); f != nil {
						_ = f.Value.Set(given.Value.String()) // which has been parsed once
					}
				})
			}
			return bench.Run(cmd.Context(), o)
		},
	}
	cmd.PersistentFlags().StringVar(&o.Dir, "out", "bench-results", "the `DIR` for the report")
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&o.Subjects, "subject", nil, "the `NAME` of a subject to run against; may be repeated (default: the scenario's usual ones)")
	flags.IntVar(&o.Runs, "runs", 1, "how many times to make each run, with one seed after another; the report has medians and ranges")
	loadFlags(flags, new(bench.Load))
	existingClusterFlags(flags, &o.ServiceURL, &o.AdminURL)
	flags.StringVar(&o.ClientConf, "client-conf", "", "a client.conf `FILE` with that cluster's addresses or credentials")
	flags.StringVar(&o.PulsarVersion, "pulsar-version", localbroker.DefaultVersion, "of the brokers that it starts: "+localbroker.Versions())
	flags.IntVar(&o.BrokerHeapMiB, "broker-heap", 2048, "their largest heap, in `MiB`")
	flags.StringToStringVar(&o.BrokerSettings, "set", nil, "a setting of theirs, as `key=value`; may be repeated")
	flags.StringArrayVar(&o.TarryArgs, "tarry-flag", nil, "a `FLAG` for tarry run, such as --log-level=debug; may be repeated")
	flags.BoolVar(&o.Profile, "profile", false, "save CPU and heap profiles of tarry beside the logs")

	cmd.AddCommand(&cobra.Command{
		Use:   "merge FILE...",
		Short: "Make one report from the results.json files of several runs",
		Args:  cobra.MinimumNArgs(1),
		RunE:  func(cmd *cobra.Command, files []string) error { return bench.Merge(files, o.Dir, cmd.OutOrStdout()) },
	})
	return cmd
}

// loadFlags binds flags to l, and leaves its values as their defaults.
func loadFlags(flags *pflag.FlagSet, l *bench.Load) {
	whole := func(n *int, name, usage string) { flags.IntVar(n, name, *n, usage) }
	whole(&l.Count, "count", "how many messages to send")
	whole(&l.Payload, "payload", "each message's size, in bytes")
	whole(&l.Rate, "rate", "how many to send a second; 0 is as fast as the broker takes them")
	whole(&l.Partitions, "partitions", "how many partitions the topic has")
	whole(&l.Subscriptions, "subscriptions", "how many Shared subscriptions it has")
	flags.Var((*typedDuration)(&l.MinDelay), "min-delay", "the shortest delay")
	flags.Var((*typedDuration)(&l.MaxDelay), "max-delay", "the longest delay")
	flags.Float64Var(&l.Near, "near", l.Near, "the share, from 0 to 1, that is due in 2 to 12 s instead")
	flags.Uint64Var(&l.Seed, "seed", l.Seed, "decides the delays and the faults")
	flags.StringVar(&l.Levels, "levels", l.Levels, "tarry's bucket `WIDTHS`")
	flags.Var((*typedDuration)(&l.Lead), "lead", "tarry's lead")
	whole(&l.Shards, "shards", "tarry's shards")
	whole(&l.Instances, "instances", "how many instances chaos runs")
	whole(&l.Faults, "faults", "how many faults chaos causes")
}

// typedDuration is a flag that takes durations as people type them.
type typedDuration time.Duration

func (d *typedDuration) Set(s string) error {
	parsed, err := parse.Duration(s)
	*d = typedDuration(parsed)
	return err
}

func (d *typedDuration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *typedDuration) Type() string { return "duration" }
