// Drives the official Node.js client. The commands are listed in ../driver_test.go.

const { createInterface } = require('node:readline');
const {
  ConsumeResult,
  ConsumeResultSuspend,
  FilterExpression,
  LitePushConsumerBuilder,
  OffsetOption,
  Producer,
  PushConsumer,
  SimpleConsumer,
} = require('rocketmq-client-nodejs');
const { FilterType, TransactionResolution } = require('rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb');

const [endpoints, producerEndpoints, topic] = process.argv.slice(2);
const held = []; // what ends a listener, or the message that a simple consumer got
const settings = { namespace: '' };
let producer;
let consumer;
let sent;

function say(...fields) {
  console.log(fields.join('\t'));
}

function announce(message, entry) {
  const fields = {
    '@topic': message.topic,
    '@tag': message.tag,
    '@group': message.messageGroup,
    '@priority': message.priority,
    '@at': message.deliveryTimestamp ? Math.floor(message.deliveryTimestamp / 1000) : '',
  };
  const pairs = [...message.properties, ...Object.entries(fields)].map((pair) => pair.join('='));
  say('message', held.push(entry) - 1, message.liteTopic, message.deliveryAttempt, message.body.toString('base64'), ...pairs);
}

async function consume(message) {
  const how = await new Promise((resolve) => announce(message, resolve));
  if (how === 'throw') {
    throw new Error('told to throw');
  }
  return how === 'suspend' ? ConsumeResultSuspend.of(100) : ConsumeResult[how.toUpperCase()];
}

const offsetOptions = {
  last: () => OffsetOption.LAST_OFFSET,
  min: () => OffsetOption.MIN_OFFSET,
  max: () => OffsetOption.MAX_OFFSET,
  offset: (n) => OffsetOption.ofOffset(n),
  tail: (n) => OffsetOption.ofTailN(n),
  time: (n) => OffsetOption.ofTimestamp(n),
};

function consumerOptions(consumerGroup, type, expression, ...topics) {
  const filter = new FilterExpression(expression, type === 'TAG' ? FilterType.TAG : FilterType.SQL);
  return { endpoints, ...settings, consumerGroup, subscriptions: new Map(topics.map((name) => [name, filter])) };
}

async function produce(...topics) {
  const checker = { check: async (message) => TransactionResolution[message.properties.get('outcome')] };
  producer = new Producer({ endpoints: producerEndpoints, ...settings, topics, checker });
  await producer.startup();
}

async function publish(address, body, pairs) {
  const entries = pairs.map((pair) => pair.split('='));
  const { '@tag': tag, '@group': messageGroup, '@priority': priority, '@at': at, '@transaction': ending } =
    Object.fromEntries(entries);
  const message = {
    ...address,
    body: Buffer.from(body),
    properties: new Map(entries.filter(([key]) => !key.startsWith('@'))),
    tag,
    messageGroup,
    priority: priority && Number(priority),
    deliveryTimestamp: at && new Date(1000 * at),
  };
  const transaction = ending && producer.beginTransaction();
  sent = await producer.send(message, transaction);
  if (ending && ending !== 'open') {
    await transaction[ending]();
  }
}

const commands = {
  async push(group) {
    consumer = await new LitePushConsumerBuilder()
      .setClientConfiguration({ endpoints, ...settings })
      .bindTopic(topic)
      .setConsumerGroup(group)
      .setMessageListener({ consume })
      .build();
  },
  secure(accessKey, accessSecret) {
    Object.assign(settings, { sslEnabled: true, sessionCredentials: { accessKey, accessSecret } });
    producer = undefined;
  },
  subscribe: (mailbox, option, n) => consumer.subscribeLite(mailbox, option && offsetOptions[option](Number(n))),
  unsubscribe: (mailbox) => consumer.unsubscribeLite(mailbox),
  async send(mailbox, body, ...pairs) {
    if (!producer) {
      await produce(topic);
    }
    await publish({ topic, liteTopic: mailbox || undefined }, body, pairs);
  },
  async listen(...words) {
    consumer = new PushConsumer({ ...consumerOptions(...words), messageListener: { consume } });
    await consumer.startup();
  },
  async poll(...words) {
    consumer = new SimpleConsumer({ ...consumerOptions(...words), awaitDuration: 20000 });
    await consumer.startup();
  },
  produce,
  publish: (name, body, ...pairs) => publish({ topic: name }, body, pairs),
  async recall(name) {
    const { messageId } = await producer.recallMessage(name, sent.recallHandle);
    if (messageId !== sent.messageId) {
      throw new Error('another message was recalled');
    }
  },
  async receive(most = 32) {
    for (const message of await consumer.receive(Number(most), 60000)) {
      announce(message, message);
    }
  },
  ack: (number) => consumer.ack(held[number]),
  invisible: (number, seconds) => consumer.changeInvisibleDuration(held[number], 1000 * seconds),
  finish: (number, how) => held[number](how),
  close: () => (consumer.close ? consumer.close() : consumer.shutdown()),
};

async function main() {
  for await (const line of createInterface({ input: process.stdin })) {
    const [command, ...args] = line.split('\t');
    try {
      await commands[command](...args);
      say('ok');
    } catch (error) {
      say('error', String(error).replace(/\s+/g, ' '));
    }
  }
  process.exit(0); // listeners may still be waiting
}

main();
