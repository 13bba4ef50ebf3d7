"""Two Dask workers on loopback. Prints the address; given a file, prints what a run shuffles."""

import logging
import sys
from pathlib import Path

from distributed import Client, LocalCluster

import rocpr_cli


def count_shuffled_bytes(dask_worker):
    """Wraps the worker's handler for shuffle data from other workers."""
    receive, dask_worker.received = dask_worker.handlers["shuffle_receive"], 0

    async def counting(shuffle_id, run_id, data):
        from dask.sizeof import sizeof

        dask_worker.received += len(data) if isinstance(data, bytes) else sizeof(data)
        return await receive(shuffle_id, run_id, data)

    dask_worker.handlers["shuffle_receive"] = counting


if __name__ == "__main__":
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        print(cluster.scheduler_address, flush=True)
        if name := sys.stdin.readline().strip():
            client.run(count_shuffled_bytes)
            path = Path(__file__).resolve().parents[2] / ".bench" / name
            rows = rocpr_cli.evaluate(path, scheduler=cluster.scheduler_address)["rows"]
            received = sum(client.run(lambda dask_worker: dask_worker.received).values())
            print(f"Dask's shuffle moved {received / rows:.1f} bytes a row.")
