package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"tarry/internal/control"
	"tarry/internal/parse"
	"tarry/internal/wire"
)

var typeWords = strings.NewReplacer("[]string", "list of strings", "map[string]string", "map of strings", "[]uint8", "string in base64", "int64", "whole number")

// body reads the request's JSON. It refuses a field that it does not know, since
// a misspelt dry_run would otherwise be a purge.
func (c *call) body(into any) error {
	if c.request.URL.RawQuery != "" {
		return refuse(codeInvalid, "this route takes no query: put everything in the JSON body")
	}
	raw, err := io.ReadAll(c.request.Body)
	raw = bytes.TrimPrefix(raw, []byte("\ufeff"))
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return refuse(codeTooLarge, "a body may have at most %d bytes", MaxBody)
	case errors.Is(err, errNoRoom):
		return err
	case err != nil:
		return invalid("body", err)
	case !utf8.Valid(raw):
		return refuse(codeInvalid, "body: it is not UTF-8")
	case tooManyValues(raw):
		return refuse(codeTooLarge, "one request may name at most %d IDs and keys, and this has more", MaxCancels)
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is && wrong.Field != "" {
		return refuse(codeInvalid, "%s: wants a %s, not a JSON %s", wrong.Field, typeWords.Replace(wrong.Type.String()), wrong.Value)
	} else if errors.Is(err, io.EOF) {
		return refuse(codeInvalid, "body: it is empty, and wants a JSON object")
	} else if err != nil {
		return invalid("body", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return refuse(codeInvalid, "body: something follows the JSON object")
	}
	return nil
}

// query returns the request's parameters, which must be among those known.
func (c *call) query(known ...string) (url.Values, error) {
	query, err := url.ParseQuery(c.request.URL.RawQuery)
	if err != nil {
		return nil, invalid("query", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) {
			return nil, refuse(codeInvalid, "%q is not a parameter of this route, which takes %s", name, strings.Join(known, ", "))
		} else if len(values) > 1 {
			return nil, refuse(codeInvalid, "%s: it is given more than once", name)
		}
	}
	return query, nil
}

func queryFlag(query url.Values, name string) (bool, error) {
	if query.Get(name) == "" {
		return query.Has(name), nil
	}
	on, err := strconv.ParseBool(strings.ToLower(query.Get(name)))
	if err != nil {
		return false, refuse(codeInvalid, "%s: %q is neither true nor false", name, query.Get(name))
	}
	return on, nil
}

func queryLimit(query url.Values, usual, most int) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "0"))
	if err != nil || limit < 0 || limit > most {
		return 0, refuse(codeInvalid, "limit: %q is not a whole number up to %d", query.Get("limit"), most)
	}
	return cmp.Or(limit, usual), nil
}

// reached returns a topic's full name, if the caller's token is for it.
func (c *call) reached(topic string) (string, error) {
	if strings.TrimSpace(topic) == "" {
		return "", refuse(codeInvalid, "topic: none is given")
	}
	full, err := wire.ParseTopic(topic)
	if err != nil {
		return "", invalid("topic", err)
	} else if !c.grant.Reaches(full) {
		return "", refuse(codeForbidden, "the token of %s is not for %s", c.grant.Name, full)
	}
	return full, nil
}

// instant reads a time, to the millisecond as due times are. "" is the zero time.
func instant(field, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	t, err := parse.Time(text, now)
	if err != nil {
		return t, invalid(field, err)
	} else if t.UnixMilli() < 0 || t.Year() > 9999 {
		return t, refuse(codeInvalid, "%s: %q is not between 1970 and 9999", field, text)
	}
	return t.Truncate(time.Millisecond), nil
}

func (r Range) span(now time.Time) (span control.Span, err error) {
	span.Key = r.Key
	span.From, err = instant("from", r.From, now)
	if err != nil {
		return span, err
	}
	span.Before, err = instant("before", r.Before, now)
	if err != nil {
		return span, err
	}
	if !span.Before.IsZero() && span.Before.Before(span.From) {
		return span, refuse(codeInvalid, "before: %s is earlier than from, %s", Stamp(span.Before), Stamp(span.From))
	}
	return span, nil
}

func rangeOf(topic string, span control.Span) Range {
	return Range{Topic: topic, From: Stamp(span.From), Before: Stamp(span.Before)}
}

// Stamp writes a time as requests take it. The zero time is "".
func Stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}
