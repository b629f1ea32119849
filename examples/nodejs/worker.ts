// An agent worker that stops its running turn when the user says so.

import { setTimeout as sleep } from 'node:timers/promises';
import {
  ConsumeResult,
  LitePushConsumerBuilder,
  type MessageListener,
  type MessageView,
} from 'rocketmq-client-nodejs';

/** Stands in for a model: takes half a second per word, unless aborted. */
async function answer(prompt: string, signal: AbortSignal): Promise<void> {
  await sleep(500 * prompt.split(/\s+/).length, undefined, { signal });
}

interface Turn {
  offset: number;
  controller: AbortController;
}

/** A stop arrives while a turn is awaiting, so turns must not block the event loop. */
class Agent implements MessageListener {
  readonly #running = new Map<string, Turn>();
  readonly #boundaries = new Map<string, number>();

  async consume({ liteTopic: mailbox = '', properties, body }: MessageView): Promise<ConsumeResult> {
    if (properties.get('cubby_control') === 'supersede') {
      this.#stop(mailbox, Number(properties.get('cubby_boundary')));
    } else if (properties.get('cubby_control') === 'steer') {
      // A hint for the running turn, which goes on. Pass it to your model here.
      console.log(`${mailbox}: hint ${Number(properties.get('cubby_offset'))}`);
    } else {
      await this.#run(mailbox, Number(properties.get('cubby_offset')), body.toString());
    }
    // A cancelled turn is over too. After an exception, Cubby retries the message.
    return ConsumeResult.SUCCESS;
  }

  #stop(mailbox: string, boundary: number): void {
    console.log(`${mailbox}: stop before ${boundary}`);
    this.#boundaries.set(mailbox, Math.max(boundary, this.#boundaries.get(mailbox) ?? 0));
    const turn = this.#running.get(mailbox);
    if (turn !== undefined && turn.offset < boundary) {
      turn.controller.abort();
    }
  }

  async #run(mailbox: string, offset: number, prompt: string): Promise<void> {
    // A stop can overtake a message that was still on its way here.
    if (offset < (this.#boundaries.get(mailbox) ?? 0)) {
      console.log(`${mailbox}: dropped ${offset}`);
      return;
    }
    const turn: Turn = { offset, controller: new AbortController() };
    this.#running.set(mailbox, turn);
    try {
      console.log(`${mailbox}: started ${offset}`);
      await answer(prompt, turn.controller.signal);
      console.log(`${mailbox}: finished ${offset}`);
    } catch (error) {
      if (!turn.controller.signal.aborted) {
        throw error;
      }
      console.log(`${mailbox}: cancelled ${offset}`);
    } finally {
      if (this.#running.get(mailbox) === turn) {
        this.#running.delete(mailbox);
      }
    }
  }
}

const sessionCredentials = { accessKey: process.env.CUBBY_KEY ?? '', accessSecret: process.env.CUBBY_SECRET ?? '' };
const consumer = await new LitePushConsumerBuilder()
  .setClientConfiguration({ endpoints: process.argv[2] ?? '127.0.0.1:8081', namespace: '', sessionCredentials })
  .bindTopic('chat')
  .setConsumerGroup('agents')
  .setMessageListener(new Agent())
  .build();
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, () => void consumer.close().then(() => process.exit()));
}
await consumer.subscribeLite('*'); // any mailbox that has work
console.log('ready');
