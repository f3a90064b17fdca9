"""How full each loop keeps a SCRIPTED endpoint on loopback, through the command line and at its defaults.

The server answers after a fixed delay, and counts from its first request to its last reply.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import re
import resource
import sys
import tempfile
import time
import zlib
from pathlib import Path

_TOPICS = ("apples in a shop", "miles on a road", "pages of a book", "coins", "minutes of a film", "sheep")
_PROPOSAL = """def forward(self, taskInfo):
    notes = LLMAgentBase(["notes"], "Reader")([taskInfo], "List what is given. Variant {variant}.")
    draft = LLMAgentBase(["reasoning", "answer"], "Solver")([taskInfo] + notes, "Solve the task.")
    return LLMAgentBase(["answer"], "Checker")([taskInfo] + draft, "Check it, and give the answer.")[0]
"""


def reply_to(messages: list[dict[str, str]]) -> str:
    """Right two times in three, by a hash of the request."""
    text = "\n".join(message["content"] for message in messages)
    luck = zlib.crc32(text.encode())
    if text.startswith("You design workflows"):
        return json.dumps({"thought": "Check it.", "name": "Checked", "code": _PROPOSAL.format(variant=luck)})
    numbers = re.search(r"(\d+) plus (\d+)", text)
    answer = (sum(map(int, numbers.groups())) if numbers else 0) + (luck % 3 == 0)
    if keys := re.search(r"these keys: (\[.*\])", text):
        return json.dumps(dict.fromkeys(json.loads(keys[1]), "ACCEPT") | {"answer": answer})
    return f"```python\ndef solve():\n    return {answer}\n```" if "solve()" in text else f"Answer: {answer}"


class Server:
    def __init__(self, latency: float) -> None:
        self._latency = latency
        self.arrivals: list[float] = []

    @property
    def seconds(self) -> float:
        return self.arrivals[-1] + self._latency - self.arrivals[0]

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
                self.arrivals.append(time.monotonic())
                await asyncio.sleep(self._latency)
                choice = {
                    "message": {"content": reply_to(json.loads(body)["messages"])},
                    "finish_reason": "stop",
                }
                usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 20}
                content = json.dumps({"choices": [choice], "usage": usage}).encode()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(content), content))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()


async def search(options: argparse.Namespace, arguments: list[str], concurrency: int) -> Server:
    server, before = Server(options.latency), resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        tasks = Path(folder, "tasks.jsonl")
        rows = (
            {"question": f"Count {_TOPICS[n % len(_TOPICS)]}: what is {n} plus {2 * n}?", "answer": 3 * n}
            for n in range(options.tasks)
        )
        tasks.write_text("\n".join(map(json.dumps, rows)))
        async with await asyncio.start_server(server.serve, "127.0.0.1", 0) as listening:
            url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/v1"
            command = [
                "search",
                *arguments,
                "--tasks",
                tasks,
                "--out",
                Path(folder, "out"),
                "--grader",
                "number",
            ]
            command += ["--base-url", url, "--llm", "scripted", "--concurrency", concurrency]
            command += ["--max-calls", options.max_calls]
            process = await asyncio.create_subprocess_exec(
                *map(str, [sys.executable, "-m", "flowodds", *command]),
                env={**os.environ, "OPENAI_API_KEY": "", "no_proxy": "127.0.0.1"},
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            printed, _ = await process.communicate()
    if process.returncode:
        raise SystemExit(printed.decode())
    after, calls = resource.getrusage(resource.RUSAGE_CHILDREN), len(server.arrivals)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    figures = server.seconds, calls * options.latency / server.seconds, 1000 * cpu / calls, os.getloadavg()[0]
    cells = [" ".join(arguments), str(concurrency), f"{calls:,}", *(f"{figure:.1f}" for figure in figures)]
    print(f"| {' | '.join(cells)} |", flush=True)
    return server


def main() -> None:
    searches = [
        f"{loop}{mode}" for loop in ("adaptflow", "raas", "agentxray") for mode in ("", " --no-scorer")
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", nargs="*", default=searches, help="each a loop and any options, quoted")
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--latency", type=float, default=0.2)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--max-calls", type=int, default=5000)
    options = parser.parse_args()
    print("| Search | Concurrency | Calls | Seconds | Mean in flight | CPU ms per call | Machine's load |")
    print("|---|---|---|---|---|---|---|")
    for arguments in map(str.split, options.searches):
        many = asyncio.run(search(options, arguments, options.concurrency))
        if arguments[0] == "agentxray":
            alone = asyncio.run(search(options, arguments, 1))
            print(f"| its time, as a share of that with 1 | | | {many.seconds / alone.seconds:.2f} | | | |")


if __name__ == "__main__":
    main()
