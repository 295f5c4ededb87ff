package main

import (
	"context"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

const (
	// asynq sends one task a round trip.
	asynqSenders = 128
	// Each of its servers fetches one task a round trip too, so the worker has several.
	asynqServers = 32
	asynqWorkers = 16 // of each server
	// asynqPoll is how often each looks for tasks, where the defaults are 1 s and 5 s.
	asynqPoll = 100 * time.Millisecond
	// redisTimeout outlasts a machine that is overloaded.
	redisTimeout = time.Minute
)

type asynqQueue struct {
	name  string
	conns *redis.Client
	// redis joins the commands of concurrent callers into pipelines.
	redis *redis.AutoPipeliner
}

func openAsynq(ctx context.Context, server, name string) (queue, error) {
	// Without retries, no repeat is the producer's.
	client := redis.NewClient(&redis.Options{Addr: server, PoolSize: 2 * asynqSenders, MaxRetries: -1, DialerRetries: 1, ReadTimeout: redisTimeout})
	if err := client.Ping(ctx).Err(); err != nil { // also while it loads its log
		client.Close()
		return nil, err
	}
	pipelined, err := client.AutoPipeline()
	if err != nil {
		client.Close()
		return nil, err
	}
	return &asynqQueue{name: name, conns: client, redis: pipelined}, nil
}

func (q *asynqQueue) close() { q.conns.Close() }

func (q *asynqQueue) send(ctx context.Context, batch []message) error {
	client := asynq.NewClientFromRedisClient(q.redis)
	g, ctx := errgroup.WithContext(ctx)
	for first := range min(asynqSenders, len(batch)) {
		g.Go(func() error {
			for i := first; i < len(batch); i += asynqSenders {
				if err := q.enqueue(ctx, client, batch[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}

func (q *asynqQueue) enqueue(ctx context.Context, client *asynq.Client, m message) error {
	options := []asynq.Option{asynq.Queue(q.name)}
	if m.At != 0 {
		options = append(options, asynq.ProcessAt(time.UnixMilli(m.At)))
	}
	_, err := client.EnqueueContext(ctx, asynq.NewTask("m", m.Payload), options...)
	return err
}

func (q *asynqQueue) receive(ctx context.Context, arrived func([]byte)) error {
	handle := asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		arrived(task.Payload())
		return nil
	})
	for range asynqServers {
		server := asynq.NewServerFromRedisClient(q.redis, asynq.Config{
			Queues: map[string]int{q.name: 1}, Concurrency: asynqWorkers, LogLevel: asynq.WarnLevel,
			TaskCheckInterval: asynqPoll, DelayedTaskCheckInterval: asynqPoll,
		})
		if err := server.Start(handle); err != nil {
			return err
		}
		defer server.Shutdown()
	}
	<-ctx.Done()
	return nil
}

func (q *asynqQueue) count(context.Context) (int, error) {
	info, err := asynq.NewInspectorFromRedisClient(q.redis).GetQueueInfo(q.name)
	if err != nil {
		return 0, err
	}
	return info.Scheduled + info.Pending + info.Active + info.Retry, nil
}
