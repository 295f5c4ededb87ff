package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"tarry/internal/wire/pb"
)

const (
	// DefaultMaxMessageSize is a broker's limit unless its handshake names another.
	DefaultMaxMessageSize = 5 << 20
	// FramePadding is what a frame may hold beyond the largest message.
	FramePadding = 10 << 10

	magicChecksum    = 0x0e01
	magicBrokerEntry = 0x0e02
)

// ErrMalformed marks bytes that are not a valid frame, body or metadata.
var ErrMalformed = errors.New("malformed")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Frame is one whole protocol frame whose two sizes are known to be sound:
//
//	size u32 | command size u32 | command | body (SEND and MESSAGE only)
type Frame []byte

// ReadFrame reads one frame of at most limit bytes into new memory. It checks
// the sizes before it allocates.
func ReadFrame(r *bufio.Reader, limit int) (Frame, error) {
	head, err := r.Peek(8)
	if err != nil {
		return nil, err
	}
	size, err := FrameSize(head, limit)
	if err != nil {
		return nil, err
	}
	f := make(Frame, size)
	if _, err := io.ReadFull(r, f); err != nil {
		return nil, err
	}
	return f, nil
}

// FrameSize returns the whole length of the frame whose first 8 bytes are head.
func FrameSize(head []byte, limit int) (int, error) {
	size, command := int64(binary.BigEndian.Uint32(head)), int64(binary.BigEndian.Uint32(head[4:]))
	if size > int64(limit) {
		return 0, fmt.Errorf("%w frame: %d bytes is over the limit of %d", ErrMalformed, size, limit)
	}
	if command+4 > size {
		return 0, fmt.Errorf("%w frame: a command of %d bytes in a frame of %d", ErrMalformed, command, size)
	}
	return int(size) + 4, nil
}

func (f Frame) bodyOffset() int { return 8 + int(binary.BigEndian.Uint32(f[4:])) }

// Type returns the command's type without decoding the command, or NONE.
func (f Frame) Type() pb.Command_Type {
	for field := range SoundFields(f[8:f.bodyOffset()]) {
		if field.Number == 1 && field.Type == protowire.VarintType {
			return pb.Command_Type(field.Int)
		}
	}
	return pb.Command_NONE
}

// Command decodes the frame's command.
func (f Frame) Command() (*pb.Command, error) {
	cmd := new(pb.Command)
	if err := proto.Unmarshal(f[8:f.bodyOffset()], cmd); err != nil {
		return nil, fmt.Errorf("%w command: %w", ErrMalformed, err)
	}
	return cmd, nil
}

// Body is what follows the command in a SEND or MESSAGE frame:
//
//	[0x0e02 | size u32 | broker entry metadata]
//	[0x0e01 | CRC32C of the rest u32]
//	metadata size u32 | metadata | payload
type Body struct {
	BrokerEntry []byte // with its magic and size; usually absent
	Metadata    []byte
	Payload     []byte
}

// Body splits the frame's body and verifies its checksum. The result shares
// the frame's memory.
func (f Frame) Body() (Body, error) { return f.body(true) }

// Metadata returns the body's, or nil. It does not verify the checksum.
func (f Frame) Metadata() []byte {
	body, _ := f.body(false)
	return body.Metadata
}

func (f Frame) body(verify bool) (Body, error) {
	var body Body
	b := []byte(f[f.bodyOffset():])
	if len(b) >= 6 && binary.BigEndian.Uint16(b) == magicBrokerEntry {
		end := 6 + int64(binary.BigEndian.Uint32(b[2:]))
		if end > int64(len(b)) {
			return Body{}, fmt.Errorf("%w body: broker entry metadata runs past the frame", ErrMalformed)
		}
		body.BrokerEntry, b = b[:end], b[end:]
	}
	if len(b) >= 6 && binary.BigEndian.Uint16(b) == magicChecksum {
		if verify && crc32.Checksum(b[6:], castagnoli) != binary.BigEndian.Uint32(b[2:]) {
			return Body{}, fmt.Errorf("%w body: wrong checksum", ErrMalformed)
		}
		b = b[6:]
	}
	if len(b) < 4 || int64(binary.BigEndian.Uint32(b)) > int64(len(b)-4) {
		return Body{}, fmt.Errorf("%w body: metadata runs past the frame", ErrMalformed)
	}
	end := 4 + int(binary.BigEndian.Uint32(b))
	body.Metadata, body.Payload = b[4:end], b[end:]
	return body, nil
}

// AppendFrame appends a frame of cmd and, unless it is nil, a checksummed body.
func AppendFrame(dst []byte, cmd *pb.Command, body *Body) []byte {
	start := len(dst)
	dst, err := proto.MarshalOptions{}.MarshalAppend(BeginFrame(dst), cmd)
	if err != nil {
		// The subset has no required fields and no checked strings.
		panic(fmt.Sprintf("encode %v: %v", cmd.GetType(), err))
	}
	return FinishFrame(dst, start, body)
}

// BeginFrame appends room for a frame's sizes. The encoded command follows, and then FinishFrame.
func BeginFrame(dst []byte) []byte { return binary.BigEndian.AppendUint64(dst, 0) }

// FinishFrame ends the frame that begins at start, with a checksummed body unless that is nil.
func FinishFrame(dst []byte, start int, body *Body) []byte {
	binary.BigEndian.PutUint32(dst[start+4:], uint32(len(dst)-start-8))
	if body != nil {
		dst = slices.Grow(dst, len(body.BrokerEntry)+10+len(body.Metadata)+len(body.Payload))
		dst = append(dst, body.BrokerEntry...)
		dst = append(binary.BigEndian.AppendUint16(dst, magicChecksum), 0, 0, 0, 0)
		summed := len(dst)
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(body.Metadata)))
		dst = append(append(dst, body.Metadata...), body.Payload...)
		binary.BigEndian.PutUint32(dst[summed-4:], crc32.Checksum(dst[summed:], castagnoli))
	}
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}
