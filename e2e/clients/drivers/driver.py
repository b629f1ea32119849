"""Drives the official Python client. The commands are listed in ../driver_test.go."""

import base64
import itertools
import os
import queue
import sys
import threading

from rocketmq import (
    ClientConfiguration,
    ConsumeResult,
    Credentials,
    FilterExpression,
    LitePushConsumer,
    LiteSimpleConsumer,
    Message,
    MessageListener,
    Producer,
    PushConsumer,
    SimpleConsumer,
    TransactionChecker,
    TransactionResolution,
)
from rocketmq.grpc_protocol import FilterType

output = threading.Lock()


def say(*fields: object) -> None:
    with output:
        print(*fields, sep="\t", flush=True)


def filters(kind: str, expression: str, *topics: str) -> dict[str, FilterExpression]:
    filter_type = FilterType.TAG if kind == "TAG" else FilterType.SQL
    return dict.fromkeys(topics, FilterExpression(expression, filter_type))


class Checker(TransactionChecker):
    def check(self, message: Message) -> int:
        return TransactionResolution.Value(message.properties["outcome"])


class Driver(MessageListener):
    def __init__(self, endpoint: str, producer_endpoint: str, topic: str) -> None:
        self.endpoints = endpoint, producer_endpoint
        self.configure(Credentials(), tls=False)
        self.topic = topic
        self.consumer = None
        self.sent = None
        self.numbers = itertools.count()
        self.held = {}

    def configure(self, credentials: Credentials, *, tls: bool) -> None:
        self.configuration, self.producer_configuration = (
            ClientConfiguration(endpoint, credentials) for endpoint in self.endpoints
        )
        self.tls = tls
        self.producer = None

    def announce(self, message: Message, held: object) -> None:
        number = str(next(self.numbers))
        self.held[number] = held
        body = base64.b64encode(message.body).decode()
        fields = {
            "@topic": message.topic,
            "@tag": message.tag,
            "@group": message.message_group,
            "@priority": message.priority,
            "@at": message.delivery_timestamp // 1000 if message.delivery_timestamp else None,
        }
        labels = message.properties | fields
        pairs = (f"{key}={value}" for key, value in labels.items() if value is not None)
        say("message", number, message.lite_topic or "", message.delivery_attempt, body, *pairs)

    def consume(self, message: Message) -> ConsumeResult:
        verdict = queue.Queue()
        self.announce(message, verdict)
        how = verdict.get()
        if how == "throw":
            raise RuntimeError("told to throw")
        return ConsumeResult[how.upper()]

    def do_secure(self, key: str, secret: str) -> None:
        self.configure(Credentials(key, secret), tls=True)

    def do_push(self, group: str) -> None:
        self.consumer = LitePushConsumer(
            self.configuration, group, self.topic, self, tls_enable=self.tls
        )
        self.consumer.startup()

    def do_simple(self, group: str) -> None:
        self.consumer = LiteSimpleConsumer(
            self.topic, self.configuration, group, tls_enable=self.tls
        )
        self.consumer.startup()
        # Unlike the other consumers, this one starts without waiting for its quota.
        if not self.consumer._init_settings_event.wait(60):
            raise TimeoutError("the broker sent no settings")

    def do_subscribe(self, mailbox: str) -> None:
        self.consumer.subscribe_lite(mailbox)

    def do_unsubscribe(self, mailbox: str) -> None:
        self.consumer.unsubscribe_lite(mailbox)

    def do_send(self, mailbox: str, body: str, *pairs: str) -> None:
        if self.producer is None:
            self.do_produce(self.topic)
        self.do_publish(self.topic, body, *pairs, mailbox=mailbox)

    def do_listen(self, group: str, *words: str) -> None:
        self.consumer = PushConsumer(
            self.configuration, group, self, filters(*words), tls_enable=self.tls
        )
        self.consumer.startup()

    def do_poll(self, group: str, *words: str) -> None:
        self.consumer = SimpleConsumer(
            self.configuration, group, filters(*words), tls_enable=self.tls
        )
        self.consumer.startup()

    def do_produce(self, *topics: str) -> None:
        self.producer = Producer(self.producer_configuration, topics, Checker(), self.tls)
        self.producer.startup()

    def do_publish(self, topic: str, body: str, *pairs: str, mailbox: str = "") -> None:
        message = Message()
        message.topic = topic
        message.body = body.encode()
        if mailbox:
            message.lite_topic = mailbox
        ending = None
        for pair in pairs:
            match pair.split("=", 1):
                case "@tag", tag:
                    message.tag = tag
                case "@group", group:
                    message.message_group = group
                case "@priority", priority:
                    message.priority = int(priority)
                case "@at", seconds:
                    message.delivery_timestamp = int(seconds)
                case "@transaction", how:
                    ending = how
                case key, value:
                    message.add_property(key, value)
        transaction = self.producer.begin_transaction() if ending else None
        self.sent = self.producer.send(message, transaction)
        if ending in ("commit", "rollback"):
            getattr(transaction, ending)()

    def do_recall(self, topic: str) -> None:
        if self.producer.recall_message(topic, self.sent.recall_handle) != self.sent.message_id:
            raise RuntimeError("another message was recalled")

    def do_finish(self, number: str, how: str) -> None:
        self.held[number].put(how)

    def do_receive(self, most: str = "32") -> None:
        for message in self.consumer.receive(int(most), 60):
            self.announce(message, message)

    def do_ack(self, number: str) -> None:
        self.consumer.ack(self.held[number])

    def do_invisible(self, number: str, seconds: str) -> None:
        self.consumer.change_invisible_duration(self.held[number], int(seconds))

    def do_close(self) -> None:
        self.consumer.shutdown()


def main() -> None:
    driver = Driver(*sys.argv[1:])
    for line in sys.stdin:
        command, *arguments = line.rstrip("\n").split("\t")
        try:
            getattr(driver, f"do_{command}")(*arguments)
            say("ok")
        except Exception as error:
            say("error", " ".join(f"{type(error).__name__}: {error}".split()))
    os._exit(0)  # listeners may still be blocked


if __name__ == "__main__":
    main()
