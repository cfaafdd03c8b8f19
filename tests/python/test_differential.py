"""Calve against Spark SQL, over random histories. A failure prints the steps that led to it."""

import pytest
from differential.history import History
from differential.twins import Twins

pytestmark = pytest.mark.spark


def cases(quick_seed, quick_steps, deep_seeds):
    quick = [pytest.param(version, quick_seed, quick_steps, id=f"v{version}") for version in (1, 2, 3)]
    deep = [
        pytest.param(1 + seed % 3, seed, 40, id=f"seed{seed}", marks=pytest.mark.deep) for seed in deep_seeds
    ]
    return pytest.mark.parametrize(("version", "seed", "steps"), quick + deep)


def play(history, steps, twins, engine_of):
    rows_compared = 0
    for number, step in enumerate(history.steps(steps)):
        engine = engine_of(number)
        print(number, engine, step.calve)
        twins.run(step, engine)
        rows_compared += twins.check_reads(step.ref, None if step.ref in history.tags else history.filter())
        if history.table.version == 3:
            twins.check_lineage(step)
    for ref in [*history.branches, *history.tags]:
        twins.check_reads(ref)
    assert rows_compared > steps


@cases(0, 24, range(100, 124))
def test_calve_does_what_spark_does(warehouse, spark, version, seed, steps):
    play(History(seed, version), steps, Twins(warehouse, spark), lambda _: "calve")


@cases(1, 14, range(200, 212))
def test_taking_turns_on_one_table(warehouse, spark, version, seed, steps):
    play(
        History(seed, version),
        steps,
        Twins(warehouse, spark),
        lambda n: ("calve", "spark")[(n + version) % 2],
    )
