package gateway

import (
	"encoding/binary"

	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// A broker sends a whole entry to a consumer that has one permit. As one frame a client
// can take that, but more frames than it has permits for would fill its queue and stop its
// connection. So the messages of a batch wait here for permits, and all else behind them.
// The broker has spent those permits, and sends no more meanwhile.

// flowing takes note of a FLOW, and shows the consumer what has waited for it.
func (r *relay) flowing(f wire.Frame) {
	var id uint64
	var permits uint32
	for field := range wire.SoundFields(arguments(f, pb.Command_FLOW)) {
		switch field.Number {
		case fieldConsumer:
			id = field.Int
		case fieldPermits:
			permits = uint32(field.Int)
		}
	}
	if c := r.consumers[id]; c != nil {
		c.credit += int(permits)
		r.showWithheld(c)
	}
}

// ration withholds, of the frames from start on, those for which there is no permit. Each has one message.
func (r *relay) ration(dst []byte, start int, c *consumer) []byte {
	if !r.behindWithheld(c) {
		for ; start < len(dst) && c.credit > 0; c.credit-- {
			start += len(firstFrame(dst[start:]))
		}
	}
	return r.withhold(dst, start, c)
}

// behindWithheld reports whether a frame that went to the consumer now could overtake one that was withheld.
func (r *relay) behindWithheld(c *consumer) bool {
	return len(c.withheld) > 0 || c.hasWithheld && len(r.told) > 0
}

// withhold takes the frames from start on out of dst, to go in their turn.
func (r *relay) withhold(dst []byte, start int, c *consumer) []byte {
	if start < len(dst) {
		c.withheld, c.hasWithheld = append(c.withheld, dst[start:]...), true
		r.showWithheld(c)
	}
	return dst[:start]
}

func (r *relay) showWithheld(c *consumer) {
	n := 0
	for n < len(c.withheld) && c.credit > 0 {
		f := firstFrame(c.withheld[n:])
		c.credit -= permitsOf(f)
		n += len(f)
	}
	if n == 0 {
		return
	}
	r.tell(c.withheld[:n])
	c.withheld = c.withheld[n:]
	if len(c.withheld) == 0 {
		c.withheld = nil
	}
}

// dropWithheld is for a consumer that gives everything back. The broker gets their permits.
func (r *relay) dropWithheld(c *consumer) {
	for len(c.withheld) > 0 {
		f := firstFrame(c.withheld)
		c.permits += permitsOf(f)
		c.withheld = c.withheld[len(f):]
		r.owe(c)
	}
	c.withheld = nil
}

// firstFrame is for frames that are known to be whole.
func firstFrame(frames []byte) wire.Frame { return frames[:4+binary.BigEndian.Uint32(frames)] }

// permitsOf returns how many a MESSAGE takes.
func permitsOf(f wire.Frame) int {
	head, _ := wire.Inspect(f.Metadata())
	if !head.Batch {
		return 1
	}
	a := readArrival(f)
	a.head = head
	return a.permits()
}
