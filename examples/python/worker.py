"""An agent worker that stops its running turn when the user says so."""

import logging
import os
import signal
import sys
import threading
from dataclasses import dataclass, field

from rocketmq import (
    ClientConfiguration,
    ConsumeResult,
    Credentials,
    LitePushConsumer,
    Message,
    MessageListener,
)

log = logging.getLogger("worker")


def answer(prompt: str, cancelled: threading.Event) -> None:
    """Stand in for a model: take half a second per word, unless cancelled."""
    cancelled.wait(0.5 * len(prompt.split()))


@dataclass
class Turn:
    offset: int
    cancelled: threading.Event = field(default_factory=threading.Event)


class Agent(MessageListener):
    """The client calls this on several threads, so a stop arrives while a turn runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[str, Turn] = {}
        self._boundaries: dict[str, int] = {}

    def consume(self, message: Message) -> ConsumeResult:
        mailbox, properties = message.lite_topic, message.properties
        if properties.get("cubby_control") == "supersede":
            self._stop(mailbox, int(properties["cubby_boundary"]))
        elif properties.get("cubby_control") == "steer":
            # A hint for the running turn, which goes on. Pass it to your model here.
            log.info("%s: hint %s", mailbox, properties["cubby_offset"])
        else:
            prompt = message.body.decode(errors="replace")
            self._run(mailbox, Turn(int(properties["cubby_offset"])), prompt)
        # A cancelled turn is over too. After an exception, Cubby retries the message.
        return ConsumeResult.SUCCESS

    def _stop(self, mailbox: str, boundary: int) -> None:
        log.info("%s: stop before %d", mailbox, boundary)
        with self._lock:
            self._boundaries[mailbox] = max(boundary, self._boundaries.get(mailbox, 0))
            turn = self._running.get(mailbox)
            if turn is not None and turn.offset < boundary:
                turn.cancelled.set()

    def _run(self, mailbox: str, turn: Turn, prompt: str) -> None:
        with self._lock:
            # A stop can overtake a message that was still on its way here.
            if turn.offset < self._boundaries.get(mailbox, 0):
                log.info("%s: dropped %d", mailbox, turn.offset)
                return
            self._running[mailbox] = turn
        try:
            log.info("%s: started %d", mailbox, turn.offset)
            answer(prompt, turn.cancelled)
            outcome = "cancelled" if turn.cancelled.is_set() else "finished"
            log.info("%s: %s %d", mailbox, outcome, turn.offset)
        finally:
            with self._lock:
                if self._running.get(mailbox) is turn:
                    del self._running[mailbox]


def main() -> None:
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")
    closing = threading.Event()
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda *_: closing.set())

    endpoint = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:8081"
    key = Credentials(os.getenv("CUBBY_KEY", ""), os.getenv("CUBBY_SECRET", ""))
    configuration = ClientConfiguration(endpoint, key)
    consumer = LitePushConsumer(configuration, "agents", "chat", Agent())
    consumer.startup()
    try:
        consumer.subscribe_lite("*")  # any mailbox that has work
        log.info("ready")
        closing.wait()
    finally:
        consumer.shutdown()


if __name__ == "__main__":
    main()
