package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tarry/internal/api"
	"tarry/internal/control"
	"tarry/internal/parse"
)

func init() { verbs = append(verbs, cancelVerb) }

func cancelVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel TOPIC [ID...]",
		Short: "Cancel waiting messages, by ID or by key",
		Long: "Cancel waiting messages, by ID or by key. An ID or key of - reads them from standard input, one a line.\n" +
			"The exit status is 2 unless every one is cancelled.",
		Example: "  tarry cancel orders 18:0:-1\n  tarry cancel orders --key order-1042 --for 10m\n  tarry cancel orders - < ids.txt",
	}
	keys := cmd.Flags().StringArray("key", nil, "cancel every waiting message with this `KEY`; may be repeated")
	ahead := cmd.Flags().String("for", "", "also cancel what is sent with those keys in the next `DURATION`")
	return remoteVerb(cmd, func(ctx context.Context, r remote, args []string) error {
		if len(args[1:])+len(*keys) == 0 {
			return errors.New("nothing to cancel: give an ID, --key KEY, or - to read IDs from standard input")
		}
		request, err := cancelRequest(args[0], args[1:], *keys, cmd.InOrStdin())
		if err != nil {
			return err
		}
		request.For = *ahead
		if err := notEmpty(cmd, "for"); err != nil {
			return err
		}
		results := []api.Result{}
		if len(request.IDs)+len(request.Keys) > 0 {
			results, err = r.Cancel(ctx, request)
			if err != nil && len(results) == 0 {
				return err
			}
		}
		printed := r.print(api.Cancels{Results: results}, func(t table) {
			for _, result := range results {
				t.row(cmp.Or(result.Key, result.ID), outcome(result))
			}
		})
		if err != nil {
			return fmt.Errorf("stopped after the first %d: %w", len(results), err)
		}
		all := len(results)
		if missed := len(slices.DeleteFunc(results, func(r api.Result) bool { return r.Outcome == control.Cancelled })); missed > 0 {
			return cmp.Or(printed, unmet("%d of %d not cancelled", missed, all))
		}
		return printed
	})
}

// cancelRequest checks every ID, so that a bad one far down a file cancels nothing.
func cancelRequest(topic string, ids, keys []string, stdin io.Reader) (r api.CancelRequest, err error) {
	if slices.Contains(ids, "-") && slices.Contains(keys, "-") {
		return r, errors.New("standard input can give either IDs or keys, not both")
	}
	r.Topic = topic
	r.IDs, err = withInput(ids, stdin, func(id string) error { _, err := parse.MessageID(id); return err })
	if err != nil {
		return r, err
	}
	r.Keys, err = withInput(keys, stdin, func(key string) error {
		if key == "" || !utf8.ValidString(key) {
			return fmt.Errorf("the key %q is empty or not UTF-8", key)
		}
		return nil
	})
	return r, err
}

// withInput replaces "-" with the lines of stdin that are not blank.
func withInput(given []string, stdin io.Reader, check func(string) error) (all []string, _ error) {
	for _, s := range given {
		if s != "-" {
			if err := check(s); err != nil {
				return nil, err
			}
			all = append(all, s)
			continue
		}
		text, err := io.ReadAll(transform.NewReader(stdin, unicode.BOMOverride(transform.Nop)))
		if err != nil {
			return nil, fmt.Errorf("read standard input: %w", err)
		}
		for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
			if strings.TrimSpace(line) == "" {
				continue
			}
			if err := check(line); err != nil {
				return nil, fmt.Errorf("line %d: %w; nothing was cancelled", i+1, err)
			}
			all = append(all, line)
		}
	}
	return all, nil
}

func words[T ~string](word T) string { return strings.ReplaceAll(string(word), "_", " ") }

func outcome(r api.Result) string {
	text, done := words(r.Outcome), fmt.Sprintf("%d cancelled", r.Cancelled)
	if r.Rescheduled > 0 {
		done = fmt.Sprintf("%d rescheduled", r.Rescheduled)
	}
	if !r.DueAt.IsZero() {
		text += " for " + api.Stamp(r.DueAt)
	}
	if !r.Until.IsZero() {
		done += ", as is what is sent by " + api.Stamp(r.Until)
	}
	switch {
	case r.Batched > 0:
		return fmt.Sprintf("%s (%s, %d too late, %d in batches)", text, done, r.TooLate, r.Batched)
	case r.Scheduled > 0:
		return fmt.Sprintf("%s (%s, %d too late, %d of schedules, which only tarry schedule changes)", text, done, r.TooLate, r.Scheduled)
	case r.Detail != "":
		return text + ": " + oneLine(r.Detail)
	case r.Cancelled+r.Rescheduled+r.TooLate > 0 || !r.Until.IsZero():
		return fmt.Sprintf("%s (%s, %d too late)", text, done, r.TooLate)
	}
	return text
}
