package message_test

import (
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/internal/message"
	"tarry/internal/wire"
)

func TestWhichMessagesReplace(t *testing.T) {
	type properties = map[string]string
	for _, c := range []struct {
		key         string
		properties  properties
		byDefault   bool
		want, fault string
	}{
		{"k", properties{"tarry.replace": "true"}, false, "k", ""},
		{"k", properties{"Tarry.Replace ": " True\r\n"}, false, "k", ""},
		{"k", nil, false, "", ""},
		{"k", nil, true, "k", ""},
		{"", nil, true, "", ""},
		{"k", properties{"tarry.replace": "FALSE"}, true, "", ""},
		{"k", properties{"tarry.replace": "true", "RECONSUMETIMES": "1"}, true, "", ""},
		{"k", properties{"tarry.replace": "maybe"}, true, "", "neither true nor false"},
		{"", properties{"tarry.replace": "true"}, false, "", "has no key"},
		{strings.Repeat("k", message.MostKey+1), nil, true, "", "over 4096 bytes"},
	} {
		key, malformed := message.Replaces(message.Draft{Key: c.key, Properties: c.properties}.Metadata("app", time.Now(), 1), c.byDefault)
		assert.Equal(t, c.want, key, c.properties)
		if c.fault == "" {
			assert.NoError(t, malformed)
		} else {
			assert.ErrorContains(t, malformed, c.fault)
		}
	}
}

func TestGoldenChangeAndReplacement(t *testing.T) {
	change := message.Change{At: 300, By: "ops", Replaced: true}
	assert.Equal(t, "01ac026f7073", hex.EncodeToString(change.Encode()))
	assert.Equal(t, change, message.DecodeChange(change.Encode()))
	assert.Zero(t, message.DecodeChange(nil), "a tombstone of the first release")

	var r message.Replacement
	require.NoError(t, json.Unmarshal([]byte(`{"key":"aw==","id":"7:3","item":2,"published":9}`), &r))
	assert.Equal(t, message.Replacement{Key: []byte("k"), Sending: message.Sending{ID: wire.ID{Ledger: 7, Entry: 3}, Item: 2, PublishTime: 9}}, r)
}
