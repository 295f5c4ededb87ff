// Package names reads topic and namespace names as people type them, and
// returns the one full form that the rest of tarry uses.
package names

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const (
	scheme          = "persistent://"
	partitionSuffix = "-partition-"
)

var namespacePattern = regexp.MustCompile(`^[-=:.\w]+/[-=:.\w]+$`)

// Topic returns the full name of a persistent topic given as "orders",
// "tenant/namespace/orders" or in full. Names keep their letter case, as in Pulsar.
func Topic(typed string) (string, error) {
	name := strings.TrimRight(strings.TrimSpace(typed), "/")
	if domain, rest, full := strings.Cut(name, "://"); full {
		if !strings.EqualFold(domain, "persistent") {
			return "", fmt.Errorf("%q is not a persistent topic, and only those can be served", typed)
		}
		name = rest
	} else if !strings.Contains(name, "/") {
		name = "public/default/" + name
	}
	parts := strings.Split(name, "/")
	if len(parts) != 3 || !namespacePattern.MatchString(parts[0]+"/"+parts[1]) ||
		parts[2] == "" || strings.ContainsFunc(parts[2], unicode.IsControl) {
		return "", fmt.Errorf("%q is not a topic name such as orders, tenant/namespace/orders or %stenant/namespace/orders", typed, scheme)
	}
	return scheme + name, nil
}

// Namespace returns "tenant/namespace".
func Namespace(typed string) (string, error) {
	name := strings.Trim(strings.TrimPrefix(strings.TrimSpace(typed), scheme), "/")
	if !namespacePattern.MatchString(name) {
		return "", fmt.Errorf("%q is not a namespace such as tenant/namespace", typed)
	}
	return name, nil
}

// In returns the full name of a topic in a namespace.
func In(namespace, local string) string { return scheme + namespace + "/" + local }

// NamespaceOf returns the namespace of a full topic name.
func NamespaceOf(topic string) string {
	return strings.TrimPrefix(strings.TrimPrefix(topic[:strings.LastIndexByte(topic, '/')], "non-"+scheme), scheme)
}

// Persistent reports whether a full name is that of a persistent topic.
func Persistent(topic string) bool { return strings.HasPrefix(topic, scheme) }

// AnyTopic is Topic, and takes a non-persistent topic too.
func AnyTopic(typed string) (string, error) {
	domain, rest, full := strings.Cut(strings.TrimSpace(typed), "://")
	if !full || !strings.EqualFold(domain, "non-persistent") {
		return Topic(typed)
	}
	name, err := Topic(scheme + rest)
	if err != nil {
		return "", fmt.Errorf("%q is not a topic name such as non-%stenant/namespace/jobs", typed, scheme)
	}
	return "non-" + name, nil
}

// Local returns the last part of a full topic name.
func Local(topic string) string { return topic[strings.LastIndexByte(topic, '/')+1:] }

// System reports whether a topic is one of the broker's own.
func System(topic string) bool {
	whole, _ := Split(topic)
	return strings.HasPrefix(Local(topic), "__") || strings.HasSuffix(whole, "__transaction_pending_ack") ||
		NamespaceOf(topic) == "pulsar/system"
}

// Split returns the topic that a partition belongs to and its index, which is
// -1 if the topic is not partitioned.
func Split(partition string) (topic string, index int) {
	if at := strings.LastIndex(partition, partitionSuffix); at >= 0 {
		digits := partition[at+len(partitionSuffix):]
		if n, err := strconv.Atoi(digits); err == nil && n >= 0 && strconv.Itoa(n) == digits {
			return partition[:at], n
		}
	}
	return partition, -1
}

// Partition is the inverse of Split.
func Partition(topic string, index int) string {
	if index < 0 {
		return topic
	}
	return topic + partitionSuffix + strconv.Itoa(index)
}

// Partitions lists the partitions of a topic that has n, or the topic itself
// if n is 0.
func Partitions(topic string, n int) []string {
	if n == 0 {
		return []string{topic}
	}
	all := make([]string, n)
	for i := range all {
		all[i] = Partition(topic, i)
	}
	return all
}
