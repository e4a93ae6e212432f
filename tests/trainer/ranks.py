"""Runs each job of a JSON list as two ranks, forked so that torch is imported only once.

A job is [name, signalled batch, arguments]. Each rank leaves what it saw in NAME.RANK.json.
"""

import contextlib
import io
import itertools
import json
import multiprocessing
import os
import signal
import socket
import sys
from pathlib import Path

import farm_trainer.preload  # noqa: F401
from farm_trainer.__main__ import main
from farm_trainer.base import import_bitsandbytes
from farm_trainer.model import Model
from farm_trainer.parallel import local_size


def run_rank(rank, port, name, signalled, arguments):
    os.environ.update(RANK=str(rank), LOCAL_RANK="0", WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    sizes, calls, loss_sum = {}, itertools.count(1), Model.loss_sum

    def watched(self, batch):
        sizes.update({key: [local_size(weight), weight.numel()] for key, weight in self.network.named_parameters()})
        if next(calls) == signalled and rank == 1:  # one rank alone hears it
            os.kill(os.getpid(), signal.SIGTERM)
        return loss_sum(self, batch)

    Model.loss_sum = watched
    with contextlib.redirect_stderr(io.StringIO()) as said:
        status = main(arguments)
    Path(f"{name}.{rank}.json").write_text(json.dumps({"status": status, "sizes": sizes, "said": said.getvalue()}))


if __name__ == "__main__":
    import_bitsandbytes()
    for job in json.loads(sys.argv[1]):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            free = probe.getsockname()[1]
        ranks = [multiprocessing.get_context("fork").Process(target=run_rank, args=(n, free, *job)) for n in (0, 1)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        if any(process.exitcode for process in ranks):
            sys.exit(f"{job[0]} crashed")
