import asyncio

import psycopg
import pytest

import escrow
from escrow.testing import Broker
from support import PATIENCE, PATIENT, UNHURRIED, Shop, only_postgres, texts


def test_sends_from_many_tasks_keep_their_order(broker: Broker, topic: str) -> None:
    # Together they are over what the send buffer holds.
    bodies = [b"%02d" % number + bytes(3 << 20) for number in range(24)]

    async def main() -> list[escrow.Sent]:
        async with escrow.AsyncProducer(broker.address, topic, request_timeout=600) as producer:
            return await asyncio.gather(*(producer.send(topic, body) for body in bodies))

    assert [sent.placements[0].offset for sent in asyncio.run(main())] == list(range(24))


def test_a_cancelled_pull_or_handler_gives_its_message_back(broker: Broker, topic: str) -> None:
    async def main() -> None:
        handling: asyncio.Future[asyncio.Task[object]] = asyncio.Future()

        async def hang(delivery: escrow.Delivery) -> None:
            handling.set_result(asyncio.current_task())
            await asyncio.Event().wait()

        async with (
            escrow.AsyncProducer(broker.address, topic) as producer,
            escrow.AsyncConsumer(broker.address, topic) as consumer,
        ):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(consumer.pull(topic, wait=PATIENCE, lease=3600), 0.05)
            await producer.send(topic, "order")
            subscription = await consumer.subscribe(topic, hang, lease=3600)
            (await handling).cancel()
            await subscription.wait()
            assert [each.text for each in await consumer.pull(topic, wait=PATIENCE)] == ["order"]

    asyncio.run(main())


def test_a_reply_comes_on_a_temporary_topic(broker: Broker, topic: str) -> None:
    async def main() -> None:
        replies, reply_to = asyncio.Queue[escrow.Delivery](), escrow.temporary_topic()
        async with (
            escrow.AsyncProducer(broker.address, topic, **PATIENT) as producer,
            escrow.AsyncConsumer(broker.address, topic, **PATIENT) as consumer,
        ):
            async with await consumer.subscribe(reply_to, replies.put, linger=3600) as first:
                with pytest.raises(escrow.InUseError):
                    await consumer.subscribe(reply_to, replies.put)
                await producer.send(reply_to, "42", ttl=3600)
                assert (await asyncio.wait_for(replies.get(), PATIENCE)).text == "42"
                await first.close(PATIENCE)
            with pytest.raises(escrow.NotFoundError):
                await producer.send(reply_to, "late")

    asyncio.run(main())


@only_postgres
def test_an_order_passes_through_guard_and_inbox(broker: Broker, shop: Shop, topic: str) -> None:
    async def main() -> None:
        inbox, ran = escrow.AsyncInbox("billing"), []

        async def bill(order: escrow.Delivery) -> None:
            async def work(txn: escrow.AsyncTransaction) -> None:
                await db.execute("INSERT INTO orders VALUES (2)")
                txn.send(f"{topic}-bills", order.text)

            ran.append(await inbox.run_guarded(guard, db, order, work))
            if len(ran) == 1:
                raise escrow.Retry(0)
            subscription.stop()

        async with (
            await psycopg.AsyncConnection.connect(shop.conninfo) as db,
            escrow.AsyncProducer(broker.address, topic) as producer,
            escrow.AsyncConsumer(broker.address, topic) as consumer,
            escrow.AsyncGuard(producer, shop.connect, **UNHURRIED) as guard,
        ):
            await inbox.create_table(db)
            async with guard.transaction(db) as txn:
                await db.execute("INSERT INTO orders VALUES (1)")
                txn.send(topic, "teapot")
            subscription = await consumer.subscribe(topic, bill)
            await subscription.wait()
        assert ran == [True, False]

    asyncio.run(main())
    assert shop.orders() == [1, 2]
    assert texts(broker, f"{topic}-bills", 1) == ["teapot"]


@only_postgres
def test_messages_follow_the_database_when_a_task_is_cancelled(
    broker: Broker, shop: Shop, topic: str
) -> None:
    """Each is cancelled a little later, until one gets through."""

    async def place(guard: escrow.AsyncGuard, db: psycopg.AsyncConnection, number: int) -> None:
        async with guard.transaction(db) as txn:
            await db.execute("INSERT INTO orders VALUES (%s)", [number])
            txn.send(topic, str(number), ordering_key="all")

    async def main() -> None:
        async with (
            escrow.AsyncProducer(broker.address, topic) as producer,
            escrow.AsyncGuard(producer, shop.connect, **UNHURRIED) as guard,
        ):
            for number in range(1000):
                async with await psycopg.AsyncConnection.connect(shop.conninfo) as db:
                    task = asyncio.create_task(place(guard, db, number))
                    await asyncio.wait([task], timeout=0.0002 * 1.3**number)
                    if not task.cancel():
                        return task.result()
                    await asyncio.wait([task])
        return None

    asyncio.run(main())
    # Another instance answers for what the first has left undecided.
    with escrow.Producer(broker.address, topic) as producer:
        escrow.Guard(producer, shop.connect, **UNHURRIED)
        orders = shop.orders()
        assert texts(broker, topic, len(orders)) == [str(number) for number in orders]
