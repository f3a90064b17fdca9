"""How many requests a session keeps in flight, with a journal, against a scripted loopback endpoint.

python benchmarks/search/endpoint.py [--concurrency 64] [--latency 1] [--disk 0.01]
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from flowodds import Task, Workflow
from flowodds_search import LLM, Caps, Endpoint, Session
from flowodds_search.llm.endpoint import Request
from flowodds_search.llm.receipts import Result

WORKFLOW = Workflow.from_dict({"nodes": [{"id": "solve", "prompt": "Solve it."}]})
REPLY = json.dumps({"choices": [{"message": {"content": "4"}, "finish_reason": "stop"}]}).encode()


def serve(listener: socket.socket, latency: float) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while line := await reader.readline():
            head = line + await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.lower().split(b"content-length:")[1].split()[0]))
            await asyncio.sleep(latency)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(REPLY), REPLY))

    async def run() -> None:
        await (await asyncio.start_server(answer, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(run())


def measure(session: Session, runs: int, latency: float, disk: float) -> None:
    def run(number: int) -> None:
        request = Request("scripted", [{"role": "user", "content": "word " * 100}], 50)
        text, usage = session.caller.call(session.executor.endpoint, request, str(number))
        result = Result(1.0, text, None, usage)
        session.receipts.result(str(number), result, WORKFLOW, Task(f"task {number}"), None, "")

    run(-1)
    syncs: list[None] = []
    wall, cpu = time.monotonic(), time.process_time()
    with (
        mock.patch("os.fsync", lambda descriptor: syncs.append(time.sleep(disk))),
        ThreadPoolExecutor(session.concurrency) as pool,
    ):
        list(pool.map(run, range(runs)))
    wall, cpu = time.monotonic() - wall, time.process_time() - cpu
    print(
        f"{runs * latency / wall:.1f} in flight; {len(syncs) / runs:.2f} fsyncs, {cpu / runs:.2e} CPU s a run"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--latency", type=float, default=1.0, help="seconds for one reply")
    parser.add_argument("--disk", type=float, default=0.01, help="simulated seconds for one fsync")
    options = parser.parse_args()
    os.environ["no_proxy"] = "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as folder:
        multiprocessing.Process(target=serve, args=(listener, options.latency), daemon=True).start()
        llm = LLM("scripted", Endpoint(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", api_key=""))
        with Session(llm, caps=Caps(), journal=Path(folder, "j"), concurrency=options.concurrency) as session:
            measure(session, 8 * options.concurrency, options.latency, options.disk)


if __name__ == "__main__":
    main()
