package wire

import (
	"bufio"
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"tarry/internal/wire/pb"
)

func sampleFrame() (Frame, *pb.Command, Body) {
	cmd := &pb.Command{Type: pb.Command_MESSAGE.Enum(), Message: &pb.Message{ConsumerId: new(uint64(1)), MessageId: ID{7, 3}.Proto()}}
	body := Body{
		BrokerEntry: []byte{0x0e, 0x02, 0, 0, 0, 2, 0x08, 0x01},
		Metadata:    AppendProperty(AppendText(nil, FieldProducerName, "p"), "k", []byte("v")),
		Payload:     []byte("payload"),
	}
	return AppendFrame(nil, cmd, &body), cmd, body
}

func frameFrom(b []byte, limit int) (Frame, error) {
	return ReadFrame(bufio.NewReader(bytes.NewReader(b)), limit)
}

func TestFrameRoundTrip(t *testing.T) {
	sent, cmd, body := sampleFrame()
	f, err := frameFrom(append(sent, "the next"...), len(sent)-4)
	require.NoError(t, err)
	require.Equal(t, pb.Command_MESSAGE, f.Type())
	gotCmd, err := f.Command()
	require.NoError(t, err)
	require.True(t, proto.Equal(cmd, gotCmd))
	gotBody, err := f.Body()
	require.NoError(t, err)
	require.Equal(t, body, gotBody)
}

func TestBadFramesAreRefused(t *testing.T) {
	good, _, _ := sampleFrame()
	_, err := frameFrom(good, len(good)-5)
	require.ErrorIs(t, err, ErrMalformed, "one byte over the limit")
	_, err = frameFrom([]byte{0, 0, 0, 4, 0xff, 0xff, 0xff, 0xff}, 100)
	require.ErrorIs(t, err, ErrMalformed, "a command longer than its frame")
	_, err = frameFrom(good[:len(good)-1], 100)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)

	good[len(good)-1] ^= 1
	_, err = good.Body()
	require.ErrorIs(t, err, ErrMalformed, "a damaged payload")
}

// FuzzFrame checks that no input panics the decoder or passes its limit, and
// that whatever it accepts can be written and read again as the same.
func FuzzFrame(f *testing.F) {
	message, _, _ := sampleFrame()
	f.Add([]byte(message))
	f.Add(AppendFrame(nil, &pb.Command{Type: pb.Command_PING.Enum(), Ping: &pb.Empty{}}, nil))
	f.Add([]byte{0, 0, 0, 12, 0, 0, 0, 2, 8, 9, 0, 0, 0, 2, 0x58, 3}) // no checksum
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, b []byte) {
		const limit = 1 << 10
		frame, err := frameFrom(b, limit)
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(frame), limit+4)
		require.True(t, bytes.HasPrefix(b, frame))
		kind := frame.Type()
		body, bodyErr := frame.Body()
		head, _ := Inspect(body.Metadata)
		require.Positive(t, head.Messages)
		cmd, err := frame.Command()
		if err != nil || bodyErr != nil {
			return
		}
		if cmd.Type == nil {
			require.Equal(t, pb.Command_NONE, kind)
		}

		again, err := frameFrom(AppendFrame(nil, cmd, &body), 16*limit)
		require.NoError(t, err)
		cmdAgain, err := again.Command()
		require.NoError(t, err)
		require.True(t, proto.Equal(cmd, cmdAgain))
		bodyAgain, err := again.Body()
		require.NoError(t, err)
		require.Equal(t, body, bodyAgain)
	})
}
