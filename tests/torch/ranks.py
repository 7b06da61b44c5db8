"""Processes that join one gloo group over loopback, and then run any number of scenarios in it."""

import multiprocessing
import os
import pickle
import socket
import traceback
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

from cannery import CanneryError

LOOPBACK = {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
DIED = "died"
_TIMEOUT = timedelta(seconds=60)

# Forked from one that has imported torch, a process starts in no time.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["cannery.torch", "pytest"])


def _serve(rank, size, meeting, connection):
    os.environ.update(LOOPBACK)
    torch.set_num_threads(1)
    dist.init_process_group("gloo", meeting, _TIMEOUT, size, rank)
    while True:
        scenario, arguments = pickle.loads(connection.recv_bytes())
        try:
            outcome = scenario(rank, *arguments)
        except CanneryError as error:
            outcome = error
        except Exception:
            outcome = AssertionError(f"on rank {rank}: {traceback.format_exc()}")
        connection.send_bytes(pickle.dumps(outcome))


class Ranks:
    def __init__(self, connections):
        self._connections, self.size = connections, len(connections)

    def attempt(self, scenario, *arguments):
        """What `scenario(rank, *arguments)` comes to on each rank: its result, its CanneryError, or DIED."""
        for connection in self._connections:
            connection.send_bytes(pickle.dumps((scenario, arguments)))
        outcomes = [_outcome(connection) for connection in self._connections]
        return _raising(AssertionError, outcomes)

    def run(self, scenario, *arguments):
        """Each rank's result, of a scenario that must succeed."""
        return _raising(CanneryError, self.attempt(scenario, *arguments))


def _outcome(connection):
    assert connection.poll(2 * _TIMEOUT.total_seconds()), "a rank hangs"
    try:
        return pickle.loads(connection.recv_bytes())
    except EOFError:
        return DIED


def _raising(kind, outcomes):
    for outcome in outcomes:
        if isinstance(outcome, kind):
            raise outcome
    return outcomes


@contextmanager
def started(size, folder):
    processes, connections = [], []
    try:
        for rank in range(size):
            ours, theirs = _CONTEXT.Pipe()
            processes.append(_CONTEXT.Process(target=_serve, args=(rank, size, (folder / "meeting").as_uri(), theirs)))
            processes[-1].start()
            theirs.close()
            connections.append(ours)
        yield Ranks(connections)
    finally:
        for process in processes:
            process.kill()
            process.join()


def assert_all_refused(outcomes, message):
    for outcome in outcomes:
        assert isinstance(outcome, CanneryError), outcome
        assert message in str(outcome)
