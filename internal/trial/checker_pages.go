package trial

const pageSize = 1 << 12

// pages holds the issued messages by number. Unlike one slice it grows without
// being copied, so a hundred million take their own 4 GB and no more.
type pages struct {
	all   []*[pageSize]sentMessage
	count int
}

func (p *pages) add(m sentMessage) {
	if p.count%pageSize == 0 {
		p.all = append(p.all, new([pageSize]sentMessage))
	}
	*p.at(p.count) = m
	p.count++
}

func (p *pages) at(number int) *sentMessage { return &p.all[number/pageSize][number%pageSize] }
