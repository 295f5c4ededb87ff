import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.MessageIdAdv;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.PulsarClientException;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.api.SubscriptionType;

/**
 * Sends messages that are all due at once: each with a key of its own to a topic, and in runs of
 * one key to that topic's "-keyed". It consumes them with small queues, and "nack" refuses every
 * tenth once. Prints what happens, for the test to judge. Arguments: service URL, topic, delay in
 * milliseconds.
 */
public final class Batched {
  private static final int EACH = 300;
  private static final int PATIENCE = 120;
  private static final BlockingQueue<String> lines = new LinkedBlockingQueue<>();
  private static final Set<String> refused = ConcurrentHashMap.newKeySet();

  public static void main(String[] args) throws Exception {
    try (PulsarClient client = PulsarClient.builder().serviceUrl(args[0]).operationTimeout(PATIENCE, TimeUnit.SECONDS).build()) {
      String topic = args[1];
      List<Consumer<String>> consumers = List.of(
          consume(client, topic, "shared", SubscriptionType.Shared),
          consume(client, topic, "nack", SubscriptionType.Shared),
          consume(client, topic, "failover", SubscriptionType.Failover),
          consume(client, topic + "-keyed", "keyed", SubscriptionType.Key_Shared),
          consume(client, topic + "-keyed", "keyed", SubscriptionType.Key_Shared));
      Producer<String> mixed = producer(client, topic);
      Producer<String> keyed = producer(client, topic + "-keyed");
      long dueAt = System.currentTimeMillis() + Long.parseLong(args[2]);
      for (int n = 0; n < EACH; n++) {
        send(mixed, n, "k" + n, dueAt);
        send(keyed, EACH + n, "k" + n / 25, dueAt);
      }

      for (int left = 6 * EACH + EACH / 10; left > 0; left--) {
        System.out.println(Objects.requireNonNull(lines.poll(PATIENCE, TimeUnit.SECONDS), "nothing happened"));
      }
      for (Consumer<String> consumer : consumers) {
        consumer.close();
      }
    }
  }

  private static Consumer<String> consume(PulsarClient client, String topic, String subscription, SubscriptionType type) throws Exception {
    return client.newConsumer(Schema.STRING).topic(topic).subscriptionName(subscription).subscriptionType(type).receiverQueueSize(20)
        .negativeAckRedeliveryDelay(100, TimeUnit.MILLISECONDS).messageListener(Batched::receive).subscribe();
  }

  private static void receive(Consumer<String> consumer, Message<String> m) {
    String n = m.getValue();
    String line = String.join(" ", "got", consumer.getSubscription(), n, name(m.getMessageId()), Long.toString(System.currentTimeMillis()),
        m.getProperties().getOrDefault("tarry.id", "-"), m.getKey() + "/" + m.getProperty("n") + "/" + m.getEventTime(),
        consumer.getConsumerName());
    try {
      if (consumer.getSubscription().equals("nack") && Integer.parseInt(n) % 10 == 0 && refused.add(n)) {
        consumer.negativeAcknowledge(m);
      } else {
        consumer.acknowledge(m);
      }
      lines.add(line);
    } catch (PulsarClientException e) {
      lines.add("failed " + n + " " + e);
    }
  }

  private static Producer<String> producer(PulsarClient client, String topic) throws Exception {
    return client.newProducer(Schema.STRING).topic(topic).sendTimeout(PATIENCE, TimeUnit.SECONDS).create();
  }

  private static void send(Producer<String> producer, int n, String key, long dueAt) {
    producer.newMessage().key(key).value("" + n).property("n", "" + n).eventTime(1000 + n).deliverAt(dueAt).sendAsync()
        .whenComplete((id, e) -> lines.add(e == null ? "sent " + n + " " + name(id) + " " + dueAt : "failed " + n + " " + e));
  }

  private static String name(MessageId id) {
    MessageIdAdv parts = (MessageIdAdv) id;
    return parts.getLedgerId() + ":" + parts.getEntryId() + ":" + parts.getPartitionIndex();
  }
}
