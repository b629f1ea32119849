import java.io.BufferedReader;
import java.io.Closeable;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.ConsumeResultSuspend;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.LitePushConsumer;
import org.apache.rocketmq.client.apis.consumer.LiteSimpleConsumer;
import org.apache.rocketmq.client.apis.consumer.OffsetOption;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** Drives the official Java client, over its default TLS. The commands are listed in ../driver_test.go. */
public final class Driver {
    private record Held(MessageView message, CompletableFuture<String> verdict) {}

    private final ClientServiceProvider provider = ClientServiceProvider.loadService();
    private final List<Held> held = new ArrayList<>();
    private final String topic;
    private ClientConfiguration configuration;
    private ClientConfiguration producerConfiguration;
    private Producer producer;
    private LitePushConsumer push;
    private LiteSimpleConsumer simple;
    private SimpleConsumer plain;
    private Closeable newest;
    private SendReceipt sent;

    private Driver(String endpoint, String producerEndpoint, String topic) {
        this.configuration = ClientConfiguration.newBuilder().setEndpoints(endpoint).build();
        this.producerConfiguration = ClientConfiguration.newBuilder().setEndpoints(producerEndpoint).build();
        this.topic = topic;
    }

    private void run(String[] words) throws ClientException, IOException {
        switch (words[0]) {
            case "push" -> newest = push = provider.newLitePushConsumerBuilder().setClientConfiguration(configuration)
                .bindTopic(topic).setConsumerGroup(words[1]).setMessageListener(this::consume).build();
            case "simple" -> newest = simple = provider.newLiteSimpleConsumerBuilder().setClientConfiguration(configuration)
                .bindTopic(topic).setConsumerGroup(words[1]).setAwaitDuration(Duration.ofSeconds(20)).build();
            case "secure" -> {
                configuration = signed(configuration, words[1], words[2]);
                producerConfiguration = signed(producerConfiguration, words[1], words[2]);
                producer = null;
            }
            case "subscribe" -> subscribe(words);
            case "unsubscribe" -> push.unsubscribeLite(words[1]);
            case "lists" -> {
                if (!(push != null ? push.getLiteTopicSet() : simple.getLiteTopicSet()).contains(words[1])) {
                    throw new IllegalStateException("not listed");
                }
            }
            case "send" -> send(words);
            case "listen" -> newest = provider.newPushConsumerBuilder().setClientConfiguration(configuration)
                .setConsumerGroup(words[1]).setSubscriptionExpressions(filters(words))
                .setMessageListener(this::consume).build();
            case "poll" -> newest = plain = provider.newSimpleConsumerBuilder().setClientConfiguration(configuration)
                .setConsumerGroup(words[1]).setSubscriptionExpressions(filters(words))
                .setAwaitDuration(Duration.ofSeconds(20)).build();
            case "produce" -> produce(Arrays.copyOfRange(words, 1, words.length));
            case "publish" -> publish(provider.newMessageBuilder().setTopic(words[1]), words);
            case "recall" -> {
                if (!producer.recallMessage(words[1], sent.getRecallHandle()).getMessageId().equals(sent.getMessageId())) {
                    throw new IllegalStateException("another message was recalled");
                }
            }
            case "finish" -> held(words[1]).verdict().complete(words[2]);
            case "receive" -> {
                int most = words.length > 1 ? Integer.parseInt(words[1]) : 32;
                Duration lease = Duration.ofSeconds(60);
                (newest == plain ? plain.receive(most, lease) : simple.receive(most, lease)).forEach(this::announce);
            }
            case "ack" -> {
                if (newest == plain) {
                    plain.ack(held(words[1]).message());
                } else {
                    simple.ack(held(words[1]).message());
                }
            }
            case "invisible" -> {
                Duration duration = Duration.ofSeconds(Long.parseLong(words[2]));
                if (newest == plain) {
                    plain.changeInvisibleDuration(held(words[1]).message(), duration);
                } else {
                    simple.changeInvisibleDuration(held(words[1]).message(), duration);
                }
            }
            case "close" -> newest.close();
            default -> throw new IllegalArgumentException("unknown command " + words[0]);
        }
    }

    private static ClientConfiguration signed(ClientConfiguration plain, String key, String secret) {
        return ClientConfiguration.newBuilder().setEndpoints(plain.getEndpoints())
            .setCredentialProvider(new StaticSessionCredentialsProvider(key, secret)).build();
    }

    private void subscribe(String[] words) throws ClientException {
        if (simple != null) {
            simple.subscribeLite(words[1]);
        } else if (words.length == 2) {
            push.subscribeLite(words[1]);
        } else {
            push.subscribeLite(words[1], switch (words[2]) {
                case "last" -> OffsetOption.LAST_OFFSET;
                case "min" -> OffsetOption.MIN_OFFSET;
                case "max" -> OffsetOption.MAX_OFFSET;
                case "offset" -> OffsetOption.ofOffset(Long.parseLong(words[3]));
                case "tail" -> OffsetOption.ofTailN(Long.parseLong(words[3]));
                case "time" -> OffsetOption.ofTimestamp(Long.parseLong(words[3]));
                default -> throw new IllegalArgumentException("unknown option " + words[2]);
            });
        }
    }

    private static Map<String, FilterExpression> filters(String[] words) {
        Map<String, FilterExpression> filters = new HashMap<>();
        for (int i = 4; i < words.length; i++) {
            filters.put(words[i], new FilterExpression(words[3], FilterExpressionType.valueOf(words[2])));
        }
        return filters;
    }

    private void produce(String... topics) throws ClientException {
        producer = provider.newProducerBuilder().setClientConfiguration(producerConfiguration).setTopics(topics)
            .setTransactionChecker(message -> TransactionResolution.valueOf(message.getProperties().get("outcome")))
            .build();
    }

    private void send(String[] words) throws ClientException {
        if (producer == null) {
            produce(topic);
        }
        MessageBuilder message = provider.newMessageBuilder().setTopic(topic);
        publish(words[1].isEmpty() ? message : message.setLiteTopic(words[1]), words);
    }

    private void publish(MessageBuilder message, String[] words) throws ClientException {
        message.setBody(words[2].getBytes(StandardCharsets.UTF_8));
        String ending = null;
        for (int i = 3; i < words.length; i++) {
            String[] pair = words[i].split("=", 2);
            switch (pair[0]) {
                case "@tag" -> message.setTag(pair[1]);
                case "@group" -> message.setMessageGroup(pair[1]);
                case "@priority" -> message.setPriority(Integer.parseInt(pair[1]));
                case "@at" -> message.setDeliveryTimestamp(1000 * Long.parseLong(pair[1]));
                case "@transaction" -> ending = pair[1];
                default -> message.addProperty(pair[0], pair[1]);
            }
        }
        if (ending == null) {
            sent = producer.send(message.build());
            return;
        }
        Transaction transaction = producer.beginTransaction();
        sent = producer.send(message.build(), transaction);
        if (ending.equals("commit")) {
            transaction.commit();
        } else if (ending.equals("rollback")) {
            transaction.rollback();
        }
    }

    private ConsumeResult consume(MessageView message) {
        return switch (announce(message).verdict().join()) {
            case "success" -> ConsumeResult.SUCCESS;
            case "failure" -> ConsumeResult.FAILURE;
            case "suspend" -> ConsumeResultSuspend.of(Duration.ofMillis(100));
            default -> throw new IllegalStateException("told to throw");
        };
    }

    private synchronized Held announce(MessageView message) {
        ByteBuffer body = Base64.getEncoder().encode(message.getBody());
        StringBuilder line = new StringBuilder(String.format(Locale.ROOT, "message\t%d\t%s\t%d\t%s", held.size(),
            message.getLiteTopic().orElse(""), message.getDeliveryAttempt(), StandardCharsets.UTF_8.decode(body)));
        message.getProperties().forEach((key, value) -> line.append('\t').append(key).append('=').append(value));
        line.append("\t@topic=").append(message.getTopic());
        message.getTag().ifPresent(tag -> line.append("\t@tag=").append(tag));
        message.getMessageGroup().ifPresent(group -> line.append("\t@group=").append(group));
        message.getPriority().ifPresent(priority -> line.append("\t@priority=").append(priority));
        message.getDeliveryTimestamp().ifPresent(at -> line.append("\t@at=").append(at / 1000));
        Held entry = new Held(message, new CompletableFuture<>());
        held.add(entry);
        System.out.println(line);
        return entry;
    }

    private synchronized Held held(String number) {
        return held.get(Integer.parseInt(number));
    }

    /** Has the causes, as a stack trace does. */
    private static String describe(Throwable e) {
        return e.getCause() == null ? e.toString() : e + ": " + describe(e.getCause());
    }

    public static void main(String[] args) throws IOException {
        Driver driver = new Driver(args[0], args[1], args[2]);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            try {
                driver.run(line.split("\t", -1));
                System.out.println("ok");
            } catch (ClientException | RuntimeException e) {
                System.out.println("error\t" + describe(e).replaceAll("\\s+", " "));
            }
        }
        Runtime.getRuntime().halt(0); // listeners may still be blocked
    }
}
