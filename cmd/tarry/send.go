package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"tarry/internal/api"
	"tarry/internal/message"
)

func init() { verbs = append(verbs, sendVerb) }

func sendVerb() *cobra.Command {
	var request api.SendRequest
	cmd := &cobra.Command{
		Use:   "send TOPIC",
		Short: "Send a delayed message, and print its ID",
		Example: "  tarry send orders --after 30m --key order-1042 --payload '{\"close\": 1042}'\n" +
			"  tarry send devices --after 10m --key pump-7 --replace --payload silent",
	}
	cmd.Flags().StringVar(&request.At, "at", "", "the due `TIME`")
	cmd.Flags().StringVar(&request.After, "after", "", "the due time, as a `DURATION` from now")
	cmd.Flags().StringVar(&request.IdempotencyKey, "idempotency-key", "", "send nothing new if a message with this `TEXT` is remembered")
	replace := cmd.Flags().Bool("replace", false, "replace the messages that wait under the key")
	content := contentFlags(cmd)
	return remoteVerb(cmd, func(ctx context.Context, r remote, args []string) (err error) {
		if (request.At == "") == (request.After == "") {
			return errors.New("give the due time as either --at TIME or --after DURATION")
		}
		if err := notEmpty(cmd, "idempotency-key"); err != nil {
			return err
		}
		request.Topic = args[0]
		request.Content, err = content()
		if err != nil {
			return err
		}
		if *replace {
			request.Properties[message.PropertyReplace] = "true"
		}
		sent, err := r.Send(ctx, request)
		if err != nil {
			return err
		}
		if sent.Repeated && !r.asJSON {
			r.note("It was sent earlier, and is due at %s.", api.Stamp(sent.DueAt))
		}
		return r.print(sent, func(t table) { t.row(sent.ID) })
	})
}

// contentFlags adds the flags of a message to make, and returns what reads them.
func contentFlags(cmd *cobra.Command) func() (api.Content, error) {
	key := cmd.Flags().String("key", "", "the message's `KEY`")
	properties := cmd.Flags().StringArray("property", nil, "a property, as `NAME=VALUE`; may be repeated")
	payload := cmd.Flags().String("payload", "", "the payload, as `TEXT`")
	path := cmd.Flags().String("payload-file", "", "a `FILE` whose bytes are the payload; - is standard input")
	cmd.MarkFlagsMutuallyExclusive("payload", "payload-file")
	return func() (c api.Content, err error) {
		if err := notEmpty(cmd, "key", "payload-file"); err != nil {
			return c, err
		}
		c = api.Content{Key: *key, Properties: map[string]string{}, Bytes: []byte(*payload)}
		for _, property := range *properties {
			name, value, is := strings.Cut(property, "=")
			if !is || !utf8.ValidString(property) {
				return c, fmt.Errorf("--property: %q is not NAME=VALUE in UTF-8", property)
			}
			c.Properties[strings.TrimSpace(name)] = value
		}
		if *path != "" {
			c.Bytes, err = readPayload(*path, cmd.InOrStdin())
		}
		return c, err
	}
}

func readPayload(path string, from io.Reader) ([]byte, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("--payload-file: %w", err)
		}
		defer file.Close()
		from = file
	}
	payload, err := io.ReadAll(io.LimitReader(from, api.MaxPayload+1))
	if err != nil {
		return nil, fmt.Errorf("--payload-file: %w", err)
	} else if len(payload) > api.MaxPayload {
		return nil, fmt.Errorf("--payload-file: it has over %d bytes, which is more than one request takes", api.MaxPayload)
	}
	return payload, nil
}
