package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"tarry/internal/control"
	"tarry/internal/schedule"
	"tarry/internal/sidecar"
	"tarry/internal/wire"
)

// scheduleQuery asks for the schedules of a name, or for a page of those of a topic or of all.
type scheduleQuery struct {
	name, topic, after string
	limit              int
}

func pageAfter(name string) string { return base64.RawURLEncoding.EncodeToString([]byte(name)) }

func (c *call) listSchedules(ctx context.Context) (Schedules, error) {
	query, err := c.query("topic", "page", "limit", "name", "shard")
	if err != nil {
		return Schedules{}, err
	}
	q := scheduleQuery{name: query.Get("name")}
	after, err := base64.RawURLEncoding.DecodeString(strings.TrimSpace(query.Get("page")))
	if err != nil {
		return Schedules{}, refuse(codeInvalid, "page: it is not the next of an earlier page")
	}
	q.after = string(after)
	q.limit, err = queryLimit(query, DefaultPage, MaxPage)
	if err == nil && query.Get("topic") != "" {
		q.topic, err = c.reached(query.Get("topic"))
	}
	switch {
	case err != nil:
		return Schedules{}, err
	case c.Sidecar == nil:
		return Schedules{}, errGatewayOnly
	case c.forwarded:
		shard, _ := strconv.Atoi(query.Get("shard")) // which an instance has written
		return c.schedulesOn(ctx, shard, q)
	}
	done, err := c.room.listing(ctx)
	if err != nil {
		return Schedules{}, err
	}
	defer done()
	all, err := c.findSchedules(ctx, q)
	all.Schedules = slices.CompactFunc(all.Schedules, func(a, b Schedule) bool { return a.Name == b.Name })
	return all, err
}

// findSchedules asks every shard. A name comes more than once if a move to another
// partition was cut short, and then the first counts.
func (c *call) findSchedules(ctx context.Context, q scheduleQuery) (Schedules, error) {
	var merging sync.Mutex
	all := Schedules{Schedules: []Schedule{}}
	var g errgroup.Group
	g.SetLimit(pagesAtOnce)
	for shard := range c.Sidecar.Shards() {
		g.Go(func() error {
			part, err := c.schedulesOn(ctx, shard, q)
			merging.Lock()
			defer merging.Unlock()
			all = mergeSchedules(all, part, q.limit)
			return err
		})
	}
	err := g.Wait()
	return all, err
}

func (c *call) schedulesOn(ctx context.Context, shard int, q scheduleQuery) (Schedules, error) {
	p := place{fmt.Sprint("shard ", shard), func() (sidecar.Member, bool) { return c.Sidecar.ShardOwner(shard) }}
	return at(ctx, c, p, func() (Schedules, error) {
		part := Schedules{Schedules: []Schedule{}}
		wanted := func(partition string) bool {
			whole, _ := wire.SplitPartition(partition)
			part.Hidden = part.Hidden || q.name != "" && !c.grant.Reaches(partition)
			return c.grant.Reaches(partition) && (q.topic == "" || q.topic == partition || q.topic == whole)
		}
		found, more, err := c.Sidecar.Schedules(ctx, shard, control.ScheduleQuery{Name: q.name, After: q.after, Limit: q.limit, Wanted: wanted})
		for _, one := range found {
			part.Schedules = append(part.Schedules, scheduleOf(one))
		}
		if more {
			part.Next = pageAfter(found[len(found)-1].Rule.Name)
		}
		return part, err
	}, func(ctx context.Context, owner Client) (Schedules, error) {
		return get[Schedules](ctx, owner, "/v1/schedules", url.Values{
			"shard": {strconv.Itoa(shard)}, "name": {q.name}, "topic": {q.topic}, "page": {pageAfter(q.after)}, "limit": {strconv.Itoa(q.limit)},
		})
	})
}

// mergeSchedules ends no later than a page that has a next, since what follows that is not known.
func mergeSchedules(a, b Schedules, limit int) Schedules {
	all := slices.Concat(a.Schedules, b.Schedules)
	slices.SortFunc(all, func(a, b Schedule) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), b.SetAt.Compare(a.SetAt), cmp.Compare(a.Topic, b.Topic))
	})
	merged, names := Schedules{Schedules: []Schedule{}, Hidden: a.Hidden || b.Hidden}, 0
	for i, s := range all {
		merged.Schedules = append(merged.Schedules, s)
		if i+1 < len(all) && all[i+1].Name == s.Name {
			continue
		}
		names++
		if next := pageAfter(s.Name); next == a.Next || next == b.Next || names == limit && i+1 < len(all) {
			merged.Next = next
			break
		}
	}
	return merged
}

// holders returns the schedules of a name, of which the first counts. There may be none.
func (c *call) holders(ctx context.Context, name string) ([]Schedule, error) {
	if c.Sidecar == nil {
		return nil, errGatewayOnly
	}
	found, err := c.findSchedules(ctx, scheduleQuery{name: name, limit: 1})
	if err == nil && found.Hidden {
		err = refuse(codeForbidden, "the name %q is that of a schedule on a topic that the token of %s does not reach", name, c.grant.Name)
	}
	return found.Schedules, err
}

func noSchedule(name string) error {
	return refuse(codeNoSchedule, "there is no schedule %q: it was never set, is deleted, or has fired for the last time", name)
}

func (c *call) getSchedule(ctx context.Context) (Schedule, error) {
	query, err := c.query("name")
	if err != nil {
		return Schedule{}, err
	}
	name, err := schedule.Name(query.Get("name"))
	if err != nil {
		return Schedule{}, refuse(codeInvalid, "%v", err)
	}
	found, err := c.holders(ctx, name)
	if err != nil || len(found) == 0 {
		return Schedule{}, cmp.Or(err, noSchedule(name))
	}
	return found[0], nil
}

func (c *call) preview(context.Context) (schedule.Preview, error) {
	query, err := c.query("cron", "zone", "every", "start", "end", "from", "count")
	if err != nil {
		return schedule.Preview{}, err
	}
	count, err := strconv.Atoi(cmp.Or(query.Get("count"), strconv.Itoa(schedule.Previewed)))
	if err != nil {
		return schedule.Preview{}, refuse(codeInvalid, "count: %q is not a whole number", query.Get("count"))
	}
	in := schedule.Input{Cron: query.Get("cron"), Zone: query.Get("zone"), Every: query.Get("every"), Start: query.Get("start"), End: query.Get("end")}
	p, err := in.Preview(query.Get("from"), count, c.Now())
	if err != nil {
		return p, refuse(codeInvalid, "%v", err)
	}
	return p, nil
}
