package trial

import "tarry/internal/wire"

// resend is a message that was sent more than once. Each send may have been
// stored, under an ID of its own.
type resend struct {
	sends int
	ids   map[wire.ID]bool
	came  map[sighting]bool
}

// sighting is an ID on a subscription.
type sighting struct {
	on *audience
	id wire.ID
}

// admit reports whether the message was sent often enough to have this ID too.
func (r *resend) admit(id wire.ID) bool {
	if len(r.ids) < r.sends {
		r.ids[id] = true
	}
	return r.ids[id]
}

// Resending notes that a send got no answer, and is about to be made again.
// The message may then come under one more ID.
func (c *Checker) Resending(number int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.messages.at(number); !m.resent {
		m.resent = true
		c.resends[number] = &resend{sends: 1, ids: map[wire.ID]bool{}, came: map[sighting]bool{}}
		if m.identified { // the first send has come already
			c.resends[number].admit(m.id)
		}
	}
	c.resends[number].sends++
}
