"""Gives each replica its own ranks or threads, with results that depend on neither."""

import contextvars
import copy
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, wait
from functools import partial
from threading import Event
from typing import TypeVar

from uqsa.mcmc.flow.target import BoxTarget
from uqsa.mcmc.settings import REPLICAS
from uqsa.parallel import mpi
from uqsa.parallel.threads import default_threads, meanwhile

T = TypeVar("T")


def for_each_replica(work: Callable[[int, BoxTarget], T], target: BoxTarget) -> list[T]:
    """`work` of each replica's number and its view of the target."""
    likelihood = target.likelihood
    threads = (likelihood.threads or default_threads()) // REPLICAS
    # A user's function is never called from two threads.
    if mpi.size() > 1 or likelihood.kind != "model" or not threads:
        return likelihood.map(lambda i: work(i, target), REPLICAS)
    views, abandoned = [], Event()
    for _ in range(REPLICAS):
        own = copy.copy(likelihood)
        own.threads, own.evaluations, own.failures = threads, 0, Counter()
        views.append(target.view(own, abandoned))
    jobs = [
        meanwhile(partial(contextvars.copy_context().run, work, i, view))
        for i, view in enumerate(views)
    ]
    try:
        for job in wait(jobs, return_when=FIRST_EXCEPTION).done:
            job.result()
    finally:
        abandoned.set()
        wait(jobs)
        for view in views:
            likelihood.evaluations += view.likelihood.evaluations
            likelihood.failures.update(view.likelihood.failures)
    return [job.result() for job in jobs]
