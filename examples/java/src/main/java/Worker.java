import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientConfigurationBuilder;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.LitePushConsumer;
import org.apache.rocketmq.client.apis.consumer.MessageListener;
import org.apache.rocketmq.client.apis.message.MessageView;

/**
 * An agent worker that stops its running turn when the user says so. The client calls it on several
 * threads, so a stop arrives while a turn runs.
 */
public final class Worker implements MessageListener {
    private record Turn(String mailbox, long offset, CountDownLatch cancelled) {}

    private final Map<String, Turn> running = new HashMap<>();
    private final Map<String, Long> boundaries = new HashMap<>();

    /** Stands in for a model: takes half a second per word, unless cancelled. */
    private static void answer(String prompt, CountDownLatch cancelled) throws InterruptedException {
        cancelled.await(500L * prompt.split("\\s+").length, TimeUnit.MILLISECONDS);
    }

    @Override
    public ConsumeResult consume(MessageView message) {
        String mailbox = message.getLiteTopic().orElseThrow();
        Map<String, String> properties = message.getProperties();
        if ("supersede".equals(properties.get("cubby_control"))) {
            stop(mailbox, Long.parseLong(properties.get("cubby_boundary")));
            return ConsumeResult.SUCCESS;
        }
        if ("steer".equals(properties.get("cubby_control"))) {
            // A hint for the running turn, which goes on. Pass it to your model here.
            System.out.println(mailbox + ": hint " + properties.get("cubby_offset"));
            return ConsumeResult.SUCCESS;
        }
        Turn turn = new Turn(mailbox, Long.parseLong(properties.get("cubby_offset")), new CountDownLatch(1));
        if (!begin(turn)) {
            report(turn, "dropped");
            return ConsumeResult.SUCCESS;
        }
        try {
            report(turn, "started");
            answer(StandardCharsets.UTF_8.decode(message.getBody()).toString(), turn.cancelled());
            report(turn, turn.cancelled().getCount() == 0 ? "cancelled" : "finished");
            return ConsumeResult.SUCCESS; // a cancelled turn is over too
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return ConsumeResult.FAILURE; // Cubby retries the message
        } finally {
            end(turn);
        }
    }

    private synchronized void stop(String mailbox, long boundary) {
        System.out.println(mailbox + ": stop before " + boundary);
        boundaries.merge(mailbox, boundary, Math::max);
        Turn turn = running.get(mailbox);
        if (turn != null && turn.offset() < boundary) {
            turn.cancelled().countDown();
        }
    }

    /** Refuses a turn whose stop overtook it while it was still on its way here. */
    private synchronized boolean begin(Turn turn) {
        if (turn.offset() < boundaries.getOrDefault(turn.mailbox(), 0L)) {
            return false;
        }
        running.put(turn.mailbox(), turn);
        return true;
    }

    private synchronized void end(Turn turn) {
        running.remove(turn.mailbox(), turn);
    }

    private static void report(Turn turn, String event) {
        System.out.println(turn.mailbox() + ": " + event + " " + turn.offset());
    }

    public static void main(String[] args) throws ClientException, InterruptedException {
        String endpoint = args.length > 0 ? args[0] : "127.0.0.1:8081";
        ClientConfigurationBuilder configuration = ClientConfiguration.newBuilder().setEndpoints(endpoint);
        if (System.getenv("CUBBY_KEY") != null) {
            configuration.setCredentialProvider(
                new StaticSessionCredentialsProvider(System.getenv("CUBBY_KEY"), System.getenv("CUBBY_SECRET")));
        }
        LitePushConsumer consumer = ClientServiceProvider.loadService().newLitePushConsumerBuilder()
            .setClientConfiguration(configuration.build())
            .bindTopic("chat")
            .setConsumerGroup("agents")
            .setMessageListener(new Worker())
            .build();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            try {
                consumer.close();
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }));
        consumer.subscribeLite("*"); // any mailbox that has work
        System.out.println("ready");
        Thread.currentThread().join();
    }
}
