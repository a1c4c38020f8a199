"""Work on executors: it really runs there, and gives the serial answers whatever happens to the workers."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from fractions import Fraction

import pytest

import fubini
from fubini import Model
from fubini.cli.pool import Pool
from tests.cases import agrees, cube, family, names, ordering, python

CHAINS = Model([f"x{i} <= x{i + 1}" for i in range(59) if i % 20 != 19], bounds=cube(names(60)))
QUERIES = [f"x0 > {k / 10} and x24 < {1 - k / 10:.1f}" for k in range(1, 5)]


class Witness:
    """An executor that keeps its futures. The first worker to get the task numbered `fatal` dies."""

    def __init__(self, executor, fatal=None, marker=None):
        self.executor, self.fatal, self.marker, self.futures = executor, fatal, marker, []

    def submit(self, job):
        is_fatal = len(self.futures) == self.fatal
        self.futures.append(self.executor.submit(*((die_once, self.marker, job) if is_fatal else (job,))))
        return self.futures[-1]

    def finished(self):
        futures, self.futures = self.futures, []
        return sum(not future.cancelled() and future.exception() is None for future in futures)


def die_once(marker, job):
    if not marker.exists():
        marker.touch()
        os._exit(1)
    return job()


def processes():
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options, scheduler_kwargs=scheduler) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client").get_executor(pure=False)
    else:
        with ThreadPoolExecutor(2) if request.param == "threads" else processes() as pool:
            yield pool


@pytest.mark.parametrize("exact", [False, True])
def test_independent_components(executor, exact):
    witness = Witness(executor)
    circuit = fubini.compile(CHAINS, exact=exact, executor=witness)
    assert witness.finished() == 3
    assert agrees(circuit.wmi(), Fraction(1, 2432902008176640000**3), exact)  # 20! for each chain
    assert agrees(circuit.marginal("x25").mean, Fraction(6, 21), exact)


def test_the_cells_of_a_closed_region(executor):
    witness, model = Witness(executor), family("dense/7+1")
    assert fubini.compile(model, executor=witness).wmi() == fubini.compile(model).wmi()
    assert witness.finished() > 1


def test_batches_of_queries(executor):
    witness = Witness(executor)
    probabilities = fubini.compile(ordering(25), executor=witness).probabilities(QUERIES)
    assert witness.finished() == len(QUERIES)
    assert all(agrees(p, Fraction(5 - k, 5) ** 25, False) for k, p in enumerate(probabilities, 1))


def test_rounded_values_travel_both_ways(executor):
    witness, model = Witness(executor), family("tree/path-30")
    x, y = model.reals[0], model.reals[-1]
    queries = [f"{x} > {t} and {y} < {t}" for t in (-0.1, 0, 0.1)]
    parallel, serial = (fubini.compile(model, executor=e).probabilities(queries) for e in (witness, None))
    assert witness.finished() > 1 and parallel == pytest.approx(serial, rel=1e-9, abs=0)


@pytest.mark.parametrize("make", [processes, lambda: Pool(2)])
def test_a_killed_process_costs_only_time(tmp_path, make):
    with make() as pool:
        circuit = fubini.compile(ordering(25), exact=True, executor=Witness(pool, 1, tmp_path / "died"))
        assert circuit.probabilities(QUERIES) == [Fraction(k, 5) ** 25 for k in (4, 3, 2, 1)]
    assert (tmp_path / "died").exists()


def test_a_killed_dask_worker_costs_only_time(client, tmp_path):
    witness, model = Witness(client.get_executor(pure=False), 1, tmp_path / "died"), family("dense/7+1")
    assert fubini.compile(model, executor=witness).wmi() == fubini.compile(model).wmi()
    assert (tmp_path / "died").exists() and len(witness.futures) == witness.finished()


def test_a_dask_client_serves_as_an_executor(client):
    assert fubini.compile(CHAINS, exact=True, executor=client).probability("x59 < 0.5") == Fraction(1, 2**20)


def test_an_executor_that_is_shut_down_is_done_without():
    with ThreadPoolExecutor(1) as pool:
        pass
    assert fubini.compile(CHAINS, exact=True, executor=pool).probability("x59 < 0.5") == Fraction(1, 2**20)


def test_the_commands_pool_outlasts_errors_and_lost_workers(capfd):
    with Pool(1) as pool:
        first = pool.submit(os.getpid).result()
        assert isinstance(pool.submit(int, "x").exception(), ValueError)
        assert pool.submit(os.getpid).result() == first != os.getpid()
        assert pool.submit(os._exit, 1).exception() and pool.submit(memoryview, b"no pickle").exception()
        assert pool.submit(os.getpid).result() not in (first, os.getpid())
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(os.name != "posix", reason="needs signal masks")
def test_the_commands_workers_are_born_deaf_to_ctrl_c():
    program = """
from signal import SIG_BLOCK, SIGINT, pthread_sigmask
from fubini.cli.pool import Pool
with Pool(1) as pool:
    print(SIGINT in pool.submit(pthread_sigmask, SIG_BLOCK, ()).result(), SIGINT in pthread_sigmask(SIG_BLOCK, ()))
"""
    assert python(program) == "True False\n"


@pytest.mark.parametrize(("platform", "jobs"), [("win32", 61), ("linux", 100)])
def test_windows_gets_no_more_workers_than_it_allows(monkeypatch, platform, jobs):
    monkeypatch.setattr(sys, "platform", platform)
    with Pool(100) as pool:
        assert pool.jobs == jobs
