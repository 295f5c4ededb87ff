"""Does what Batched.java does."""

import queue
import sys
import time

import pulsar

EACH = 300
PATIENCE = 120

lines = queue.Queue()


def now():
    return time.time_ns() // 1_000_000


def name(message_id):
    return f"{message_id.ledger_id()}:{message_id.entry_id()}:{message_id.partition()}"


def consume(client, topic, subscription, kind):
    refused = set()

    def receive(consumer, m):
        n, at, properties = m.data().decode(), now(), m.properties()
        if subscription == "nack" and int(n) % 10 == 0 and n not in refused:
            refused.add(n)
            consumer.negative_acknowledge(m)
        else:
            consumer.acknowledge(m)
        carried = f"{m.partition_key()}/{properties.get('n')}/{m.event_timestamp()}"
        lines.put(f"got {subscription} {n} {name(m.message_id())} {at} {properties.get('tarry.id', '-')} {carried} {consumer.consumer_name()}")

    return client.subscribe(
        topic, subscription, consumer_type=kind, receiver_queue_size=20, negative_ack_redelivery_delay_ms=100, message_listener=receive
    )


def send(producer, n, key, due_at):
    def report(result, message_id):
        lines.put(f"sent {n} {name(message_id)} {due_at}" if result == pulsar.Result.Ok else f"failed {n} {result}")

    producer.send_async(str(n).encode(), report, partition_key=key, properties={"n": str(n)}, event_timestamp=1000 + n, deliver_at=due_at)


def main(url, topic, delay):
    client = pulsar.Client(url, operation_timeout_seconds=PATIENCE, logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error))
    kinds = pulsar.ConsumerType
    consumers = [
        consume(client, topic, "shared", kinds.Shared),
        consume(client, topic, "nack", kinds.Shared),
        consume(client, topic, "failover", kinds.Failover),
        consume(client, topic + "-keyed", "keyed", kinds.KeyShared),
        consume(client, topic + "-keyed", "keyed", kinds.KeyShared),
    ]
    mixed, keyed = (client.create_producer(t, send_timeout_millis=PATIENCE * 1000) for t in (topic, topic + "-keyed"))
    due_at = now() + delay
    for n in range(EACH):
        send(mixed, n, f"k{n}", due_at)
        send(keyed, EACH + n, f"k{n // 25}", due_at)

    for _ in range(6 * EACH + EACH // 10):
        print(lines.get(timeout=PATIENCE))
    for consumer in consumers:
        consumer.close()
    client.close()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
