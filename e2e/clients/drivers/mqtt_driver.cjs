// Drives MQTT.js. The commands are listed in ../mqttdriver_test.go.

const { once } = require('node:events');
const { createInterface } = require('node:readline');
const mqtt = require('mqtt');

const options = JSON.parse(process.argv[2]);
const address = `${options.host}:${options.port}`;
const acks = [];

const client = mqtt.connect(options.transport === 'ws' ? `ws://${address}/mqtt` : `mqtt://${address}`, {
  protocolVersion: options.version,
  clientId: options.id || undefined,
  username: options.user || undefined,
  password: options.password || undefined,
  clean: !options.persistent,
  properties: options.persistent ? { sessionExpiryInterval: 3600 } : undefined,
  will: options.will ? { topic: options.will, payload: 'gone', qos: 1 } : undefined,
  reconnectPeriod: 0,
});
const closed = new Promise((resolve) => client.once('close', resolve));

function say(line) {
  console.log(JSON.stringify(line));
}

// The client acks when this calls back, and reads nothing until then.
client.handleMessage = ({ topic, payload, qos, retain, properties }, ack) => {
  const message = { name: topic, payload: payload.toString('base64'), qos, retain, properties: properties?.userProperties };
  say({ message, number: acks.push(ack) - 1 });
  if (!options.manual) {
    ack();
  }
};

async function connect() {
  await once(client, 'connect');
  if (options.filter) {
    const suback = await new Promise((resolve, reject) => {
      client.subscribe(options.filter, { qos: options.qos }, (error, _, packet) => (packet ? resolve(packet) : reject(error)));
    });
    if (suback.granted[0] !== options.qos) {
      throw new Error(`SUBACK has the code ${suback.granted[0]}`);
    }
  }
}

const commands = {
  // Left to itself, the client would keep an unanswered publish for its next connection.
  publish: ({ name, payload, qos, retain, properties }) =>
    Promise.race([
      client.publishAsync(name, Buffer.from(payload ?? '', 'base64'), {
        qos,
        retain,
        properties: properties ? { userProperties: properties } : undefined,
      }),
      closed.then(() => Promise.reject(new Error('the connection was closed'))),
    ]),
  ack: (number) => acks[number](),
  disconnect: () => client.endAsync(),
};

async function answer(action) {
  try {
    await action();
    say({});
  } catch (error) {
    say({ error: error.message });
  }
}

async function main() {
  await answer(connect);
  for await (const line of createInterface({ input: process.stdin })) {
    const [[command, argument]] = Object.entries(JSON.parse(line));
    await answer(() => commands[command](argument));
  }
  process.exit(0);
}

main();
