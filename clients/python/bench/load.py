"""Prepares and commits halves with many in flight, and prints the transactions per second."""

import argparse
import asyncio
import os
import time

import escrow


async def measure(broker: str, in_flight: int, size: int, warm_up: float, duration: float) -> float:
    body = os.urandom(size)
    begin = time.monotonic() + warm_up
    end = begin + duration

    async def transact() -> int:
        committed = 0
        while time.monotonic() < end:
            half = await producer.prepare(escrow.Message("python-load", body))
            await half.commit()
            committed += begin <= time.monotonic() < end
        return committed

    async with escrow.AsyncProducer(broker, "python-load") as producer:
        return sum(await asyncio.gather(*(transact() for _ in range(in_flight)))) / duration


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("broker", help="HOST:PORT")
    parser.add_argument("--in-flight", type=int, default=64, help="transactions at a time")
    parser.add_argument("--size", type=int, default=1024, help="bytes in a body")
    parser.add_argument("--warm-up", type=float, default=2, help="seconds that do not count")
    parser.add_argument("--duration", type=float, default=10, help="seconds that count")
    print(f"{asyncio.run(measure(**vars(parser.parse_args()))):.0f} transactions/s")


if __name__ == "__main__":
    main()
