package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"tarry/internal/wire"
)

type inactivePolicy struct {
	Mode    string `json:"inactiveTopicDeleteMode"`
	Seconds int    `json:"maxInactiveDurationSeconds"`
	Delete  bool   `json:"deleteWhileInactive"`
}

// safeguard is one namespace policy that overrides a broker default which
// could otherwise delete, expire or block part of the index.
type safeguard struct {
	endpoint string
	query    map[string]string
	key      []string // where the namespace's policies show it
	value    any
}

func safeguards() []safeguard {
	type object = map[string]any
	quota := func(kind string) safeguard {
		return safeguard{"backlogQuota", map[string]string{"backlogQuotaType": kind}, []string{"backlog_quota_map", kind},
			object{"limitSize": -1, "limitTime": -1, "policy": "producer_exception"}}
	}
	return []safeguard{
		{"messageTTL", nil, []string{"message_ttl_in_seconds"}, 0},
		{"retention", nil, []string{"retention_policies"}, object{"retentionTimeInMinutes": 0, "retentionSizeInMB": 0}},
		quota("destination_storage"),
		quota("message_age"),
		{"subscriptionExpirationTime", nil, []string{"subscription_expiration_time_minutes"}, 0},
		{"inactiveTopicPolicies", nil, []string{"inactive_topic_policies"}, object{
			"inactiveTopicDeleteMode": "delete_when_no_subscriptions", "maxInactiveDurationSeconds": 86400, "deleteWhileInactive": false,
		}},
		{"autoTopicCreation", nil, []string{"autoTopicCreationOverride"}, object{"allowAutoTopicCreation": false}},
		{"autoSubscriptionCreation", nil, []string{"autoSubscriptionCreationOverride"}, object{"allowAutoSubscriptionCreation": true}},
		{"deduplication", nil, []string{"deduplicationEnabled"}, false},
		{"maxTopicsPerNamespace", nil, []string{"max_topics_per_namespace"}, 0},
	}
}

// holds reports whether the namespace's policies already have the safeguard.
func (s safeguard) holds(policies any) bool {
	for _, key := range s.key {
		object, _ := policies.(map[string]any)
		policies = object[key]
	}
	same := func(a, b any) bool { return fmt.Sprint(a) == fmt.Sprint(b) }
	want, isObject := s.value.(map[string]any)
	if !isObject {
		return same(policies, s.value)
	}
	got, _ := policies.(map[string]any)
	for key, value := range want {
		if !same(got[key], value) {
			return false
		}
	}
	return true
}

// PrepareNamespace implements Cluster. It writes only what is not yet right.
func (p *Pulsar) PrepareNamespace(ctx context.Context, namespace string) error {
	var policies any
	err := p.get(ctx, path("namespaces", namespace), nil, &policies)
	if errors.Is(err, wire.ErrNotFound) {
		err = p.createNamespace(ctx, namespace)
	}
	if err != nil {
		return err
	}
	for _, s := range safeguards() {
		if s.holds(policies) {
			continue
		}
		endpoint := path("namespaces", namespace, s.endpoint)
		body, _ := json.Marshal(s.value) // of literals
		if err := p.admin.PostWithQueryParamsWithContext(ctx, endpoint, json.RawMessage(body), s.query); err != nil {
			return explain(err, "POST", endpoint)
		}
	}
	return nil
}

func (p *Pulsar) createNamespace(ctx context.Context, namespace string) error {
	// With no clusters named, the namespace is the local cluster's alone.
	create := func() error { return ignore(errExists, p.put(ctx, path("namespaces", namespace), struct{}{})) }
	if err := create(); !errors.Is(err, wire.ErrNotFound) {
		return err
	}
	var clusters []string
	if err := p.get(ctx, path("clusters"), nil, &clusters); err != nil {
		return err
	}
	tenant, _, _ := strings.Cut(namespace, "/")
	if err := ignore(errExists, p.put(ctx, path("tenants", tenant), map[string]any{"allowedClusters": clusters})); err != nil {
		return err
	}
	return create()
}
