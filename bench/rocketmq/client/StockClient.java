import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.LitePushConsumer;
import org.apache.rocketmq.client.apis.consumer.OffsetOption;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;

/**
 * Sends, receives and acks through the official client, alike for Cubby and RocketMQ.
 *
 * <p>Arguments: endpoint, topic, group, mailboxes (0 for a normal topic), consumers, depth, body size.
 * It sends without pause. To the line "count" it answers "arrived" and the number so far. To "check" it gives that
 * answer once everything sent before has arrived. Sending goes on meanwhile, because RocketMQ now and
 * then holds back a mailbox's last message until another comes.
 */
public final class StockClient {
    private final ClientServiceProvider provider = ClientServiceProvider.loadService();
    private final BitSet arrived = new BitSet();
    private final String topic;
    private final int mailboxes;
    private final int bodySize;
    private final Semaphore unhandled;
    private final Producer producer;
    private volatile int sent;

    private StockClient(String[] args) throws ClientException, ExecutionException, InterruptedException {
        topic = args[1];
        mailboxes = Integer.parseInt(args[3]);
        bodySize = Integer.parseInt(args[6]);
        unhandled = new Semaphore(Integer.parseInt(args[5]));
        ClientConfiguration configuration = ClientConfiguration.newBuilder().setEndpoints(args[0])
            .enableSsl(false).setRequestTimeout(Duration.ofSeconds(30)).build();
        producer = provider.newProducerBuilder().setClientConfiguration(configuration).setTopics(topic).build();
        ExecutorService pool = Executors.newFixedThreadPool(16); // each subscription is a call
        List<Future<?>> subscriptions = new ArrayList<>();
        int consumers = Integer.parseInt(args[4]);
        for (int first = 0; first < consumers; first++) {
            if (mailboxes == 0) {
                provider.newPushConsumerBuilder().setClientConfiguration(configuration).setConsumerGroup(args[2])
                    .setSubscriptionExpressions(Map.of(topic, FilterExpression.SUB_ALL))
                    .setMessageListener(this::handle).build();
                continue;
            }
            LitePushConsumer consumer = provider.newLitePushConsumerBuilder().setClientConfiguration(configuration)
                .bindTopic(topic).setConsumerGroup(args[2]).setEnableFifoConsumeAccelerator(true)
                .setMessageListener(this::handle).build();
            for (int mailbox = first; mailbox < mailboxes; mailbox += consumers) {
                String name = "m" + mailbox;
                subscriptions.add(pool.submit(() -> {
                    consumer.subscribeLite(name, OffsetOption.MIN_OFFSET);
                    return null;
                }));
            }
        }
        for (Future<?> subscription : subscriptions) {
            subscription.get();
        }
        pool.shutdown();
    }

    private synchronized ConsumeResult handle(MessageView message) {
        ByteBuffer body = message.getBody();
        int sequence = body.getInt() ^ Integer.reverse(body.getInt());
        if (!arrived.get(sequence)) {
            arrived.set(sequence);
            unhandled.release();
        }
        return ConsumeResult.SUCCESS;
    }

    private void sendForEver() {
        for (; ; sent++) {
            unhandled.acquireUninterruptibly();
            ByteBuffer body = ByteBuffer.allocate(bodySize);
            ThreadLocalRandom.current().nextBytes(body.array());
            body.putInt(sent ^ Integer.reverse(body.getInt(Integer.BYTES))); // masked, to keep the body random
            MessageBuilder message = provider.newMessageBuilder().setTopic(topic).setBody(body.array());
            if (mailboxes > 0) {
                message.setLiteTopic("m" + sent % mailboxes);
            }
            producer.sendAsync(message.build()).whenComplete((receipt, failure) -> {
                if (failure != null) {
                    fail(failure);
                }
            });
        }
    }

    /** Waits for the first messages, and returns how many have arrived in all. */
    private synchronized int await(int first) throws InterruptedException {
        for (long end = System.nanoTime() + Duration.ofMinutes(1).toNanos(); arrived.nextClearBit(0) < first; wait(50)) {
            if (System.nanoTime() > end) {
                throw new IllegalStateException("message " + arrived.nextClearBit(0) + " has not arrived after a minute");
            }
        }
        return arrived.cardinality();
    }

    private static void fail(Throwable failure) {
        System.err.println(failure);
        Runtime.getRuntime().halt(1); // the client's threads would keep the process alive
    }

    public static void main(String[] args) {
        try {
            StockClient client = new StockClient(args);
            Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> fail(failure));
            new Thread(client::sendForEver).start();
            System.err.println("subscribed");
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println("arrived " + client.await(line.equals("check") ? client.sent : 0));
            }
            Runtime.getRuntime().halt(0);
        } catch (Exception e) {
            fail(e);
        }
    }
}
