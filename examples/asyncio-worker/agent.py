"""An asyncio agent worker, over Cubby's HTTP API. Replace answer() with your model."""

import argparse
import asyncio
import contextlib
import logging
import os
import signal
import sys
import uuid
from collections import OrderedDict, deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict
from urllib.parse import quote

import httpx

GROUP = "/v1/topics/chat/groups/agents"
PROMPTS = "/v1/topics/chat/mailboxes"
REPLIES = "/v1/topics/replies/mailboxes"
POLL_SECONDS = 20
LEAVE_SECONDS = 5
REMEMBERED_BOUNDARIES = 10_000

log = logging.getLogger("agent")


class Delivery(TypedDict):
    id: str
    mailbox: str
    offset: int
    attempt: int
    receipt: str
    properties: dict[str, str]
    body: NotRequired[str]
    body_base64: NotRequired[str]  # instead, if it is not UTF-8
    control: NotRequired[str]
    boundary: NotRequired[int]


class Result(TypedDict):
    status: str
    superseded: bool
    evicted: NotRequired[bool]


@dataclass
class Turn:
    prompt: Delivery
    hints: deque[Delivery] = field(default_factory=deque)
    stopped: asyncio.Event = field(default_factory=asyncio.Event)


async def answer(turn: Turn) -> AsyncIterator[str]:
    """A scripted stand-in for a model: it echoes the prompt and any hints, word by word."""
    for word in turn.prompt.get("body", "").split():
        await asyncio.sleep(0.1)
        while turn.hints:
            yield f"[{turn.hints.popleft().get('body', '')}]"
        yield word


class Fenced(Exception):
    """The delivery was cancelled, or has passed to another worker."""


class Refused(Exception):
    """The broker has turned a call down, and repeating it is no use."""


def messages(mailboxes: str, delivery: Delivery) -> str:
    """Return the path for a send to the mailbox that has the name of the delivery's."""
    return f"{mailboxes}/{quote(delivery['mailbox'], safe='')}/messages"


class Worker:
    def __init__(self, http: httpx.AsyncClient, capacity: int, lease: int) -> None:
        self._http, self._lease = http, lease
        self._name = f"agent-{uuid.uuid4().hex[:12]}"
        self._room = asyncio.Semaphore(capacity)
        self._turns: dict[str, Turn] = {}  # by mailbox
        self._boundaries: OrderedDict[str, int] = OrderedDict()
        self._running: set[asyncio.Task[None]] = set()
        self._draining = self._leaving = False

    async def run(self, closing: asyncio.Event) -> None:
        """Work until closing is set, and then until the running turns are over."""
        async with asyncio.TaskGroup() as tasks:
            polls = [tasks.create_task(self._take_turns(tasks)), tasks.create_task(self._listen())]
            log.info("ready")
            await closing.wait()
            self._draining = True
            log.info("draining")
            while self._running:
                await asyncio.wait(self._running)
            await self._leave(polls)
            for poll in polls:
                poll.cancel()

    async def _leave(self, polls: list[asyncio.Task[None]]) -> None:
        """End the polls, and give back at no cost whatever was still on its way here."""
        self._leaving = polling = True
        with contextlib.suppress(httpx.TransportError, TimeoutError):  # its leases then run out
            async with asyncio.timeout(LEAVE_SECONDS):
                while polling:  # a poll that arrives after the leave joins the group again
                    _, pending = await asyncio.wait(polls, timeout=0.1)
                    polling = bool(pending)
                    await self._http.delete(f"{GROUP}/consumers/{self._name}")

    async def _take_turns(self, tasks: asyncio.TaskGroup) -> None:
        while await self._room.acquire() and not self._draining:
            prompt = await self._receive(1)
            if prompt is None:
                self._room.release()
            elif self._draining:
                await self._settle("suspend", prompt, delay="0s")
                return
            elif self._is_early(prompt):
                await self._settle("suspend", prompt, delay="1s")
                self._room.release()
            else:
                turn = self._turns[prompt["mailbox"]] = self._replace_turn(prompt)
                task = tasks.create_task(self._work(turn))
                self._running.add(task)
                task.add_done_callback(self._running.discard)

    def _is_early(self, prompt: Delivery) -> bool:
        """A group whose window is above 1 hands out the next prompt while a turn runs."""
        turn = self._turns.get(prompt["mailbox"])
        return turn is not None and turn.prompt["offset"] < prompt["offset"]

    def _replace_turn(self, prompt: Delivery) -> Turn:
        if earlier := self._turns.get(prompt["mailbox"]):  # its lease has lapsed
            earlier.stopped.set()
        return Turn(prompt)

    async def _listen(self) -> None:
        """Hear control messages even while the worker is full or draining."""
        while not self._leaving:
            await self._receive(0)

    async def _receive(self, room: int) -> Delivery | None:
        """Poll once. Any poll may bring a control message instead, which is obeyed here."""
        reply = await self._post(
            f"{GROUP}/receive",
            consumer=self._name,
            max=room,
            wait=f"{POLL_SECONDS}s",
            lease=f"{self._lease}s",
            request_id=uuid.uuid4().hex,
        )
        if not reply["messages"]:
            return None
        message: Delivery = reply["messages"][0]
        if "control" not in message:
            return message
        if message["control"] == "supersede":
            self._stop(message["mailbox"], message["boundary"])
        elif turn := self._turns.get(message["mailbox"]):
            turn.hints.append(message)
        elif not await self._queue_hint(message, fence=message):
            await self._settle("nack", message, reason="no turn is running, and none can be queued")
            return None
        await self._settle("ack", message)
        return None

    def _stop(self, mailbox: str, boundary: int) -> None:
        log.info("%s: stop before %d", mailbox, boundary)
        self._boundaries[mailbox] = max(boundary, self._boundaries.pop(mailbox, 0))
        if len(self._boundaries) > REMEMBERED_BOUNDARIES:
            self._boundaries.popitem(last=False)
        if (turn := self._turns.get(mailbox)) and turn.prompt["offset"] < boundary:
            turn.stopped.set()

    async def _queue_hint(self, hint: Delivery, fence: Delivery) -> bool:
        """Make a turn of a hint that no running turn will read, and say whether that worked."""
        try:
            await self._post(
                messages(PROMPTS, hint),
                body=hint.get("body"),
                body_base64=hint.get("body_base64"),
                properties=hint["properties"],
                request_id=f"hint-{hint['offset']}",
                fence=fence["receipt"],
            )
        except Fenced:
            return False
        except Refused as refusal:
            log.warning("hint %d was not queued: %s", hint["offset"], refusal)
            return False
        return True

    async def _work(self, turn: Turn) -> None:
        prompt = turn.prompt
        mailbox, offset = prompt["mailbox"], prompt["offset"]
        # A stop can overtake a message that was still on its way here.
        overtaken = offset < self._boundaries.get(mailbox, 0)
        outcome = "dropped" if overtaken else await self._answer_until_stopped(turn)
        if self._turns.get(mailbox) is turn:
            del self._turns[mailbox]
        for hint in turn.hints:
            await self._queue_hint(hint, fence=prompt)
        # A nack retries a failed turn and skips a superseded one; a stale one does nothing.
        await self._settle("ack" if outcome == "finished" else "nack", prompt)
        log.info("%s: %s %d", mailbox, outcome, offset)
        self._room.release()

    async def _answer_until_stopped(self, turn: Turn) -> str:
        log.info("%s: started %d", turn.prompt["mailbox"], turn.prompt["offset"])
        reply = asyncio.create_task(self._reply(turn))
        tasks = [reply, asyncio.create_task(self._keep_lease(turn))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            return "finished" if reply in done else "cancelled"
        except Fenced:
            return "cancelled"
        except Exception:
            log.exception("the turn failed")
            return "failed"
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _reply(self, turn: Turn) -> None:
        prompt = turn.prompt
        async for token in answer(turn):
            await self._post(
                messages(REPLIES, prompt),
                id=uuid.uuid4().hex,
                body=token,
                properties={"turn": str(prompt["offset"]), "attempt": str(prompt["attempt"])},
                fence=prompt["receipt"],
            )

    async def _keep_lease(self, turn: Turn) -> None:
        """Extend the lease, and return once the turn is no longer this worker's to finish."""
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(turn.stopped.wait(), self._lease / 3)
                return
            result = await self._settle("extend", turn.prompt, lease=f"{self._lease}s")
            if result["status"] == "stale" or result["superseded"] or result.get("evicted"):
                return

    async def _settle(self, action: str, delivery: Delivery, **fields: str) -> Result:
        reply = await self._post(f"{GROUP}/{action}", receipts=[delivery["receipt"]], **fields)
        result: Result = reply["results"][0]
        return result

    async def _post(self, path: str, **fields: object) -> dict[str, Any]:
        """Call until the broker can answer. Every call here is safe to repeat."""
        pause = 0.1
        while True:
            try:
                response = await self._http.post(path, json=fields)
                if response.is_success:
                    return dict(response.json())
                if response.status_code == 409 and response.json()["code"] == "fenced":
                    raise Fenced
                may_pass = response.status_code == 429 or response.is_server_error
                # Only a worker makes room among the prompts, so it must not wait for any.
                if not may_pass or (path.startswith(PROMPTS) and "mailbox_full" in response.text):
                    raise Refused(f"{path}: {response.text.strip()}")
                trouble = response.text
            except httpx.TransportError as error:
                trouble = repr(error)
            log.warning("trying again in %.1f s: %s", pause, trouble.strip())
            await asyncio.sleep(pause)
            pause = min(2 * pause, 5)


async def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("server", nargs="?", default="http://127.0.0.1:8080")
    flags.add_argument("--capacity", type=int, default=8, help="turns at a time")
    flags.add_argument("--lease", type=int, default=30, help="seconds")
    args = flags.parse_args()

    progress, trouble = logging.StreamHandler(sys.stdout), logging.StreamHandler(sys.stderr)
    progress.addFilter(lambda record: record.levelno == logging.INFO)
    trouble.setLevel(logging.WARNING)
    log.handlers = [progress, trouble]
    log.setLevel(logging.INFO)

    closing, loop = asyncio.Event(), asyncio.get_running_loop()

    def close() -> None:
        if closing.is_set():
            os._exit(1)  # the running turns go to another worker when their leases end
        closing.set()

    for signum in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signum, close)

    key = os.environ.get("CUBBY_KEY")
    async with httpx.AsyncClient(
        base_url=args.server,
        auth=(key, os.environ.get("CUBBY_SECRET", "")) if key else None,
        timeout=POLL_SECONDS + 10,
        limits=httpx.Limits(max_connections=2 * args.capacity + 2),
    ) as http:
        await Worker(http, args.capacity, args.lease).run(closing)


if __name__ == "__main__":
    asyncio.run(main())
