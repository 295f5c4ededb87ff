import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.transaction.Transaction;

/**
 * Sends ten delayed messages in each of four transactions: aborted, committed, left open until
 * standard input ends and then aborted, and aborted. Each payload names its transaction's fate.
 * Arguments: service URL, topic, delay in seconds.
 */
public final class Transactions {
  private Transactions() {}

  public static void main(String[] args) throws Exception {
    long delay = Long.parseLong(args[2]);
    try (PulsarClient client = PulsarClient.builder().serviceUrl(args[0]).enableTransaction(true).build();
        Producer<byte[]> producer = client.newProducer().topic(args[1]).sendTimeout(0, TimeUnit.SECONDS).create()) {
      send(client, producer, "aborted", delay).abort().get();
      send(client, producer, "committed", delay).commit().get();
      Transaction open = send(client, producer, "open", delay);
      System.in.readAllBytes();
      open.abort().get();
      send(client, producer, "aborted", delay).abort().get();
    }
  }

  private static Transaction send(PulsarClient client, Producer<byte[]> producer, String fate, long delay)
      throws Exception {
    Transaction transaction = client.newTransaction().withTransactionTimeout(10, TimeUnit.MINUTES).build().get();
    for (int i = 0; i < 10; i++) {
      producer.newMessage(transaction).value(fate.getBytes(StandardCharsets.UTF_8))
          .deliverAfter(delay, TimeUnit.SECONDS).send();
    }
    return transaction;
  }
}
