"""Shuffle a table on a Dask cluster that firewalls divide, and check the result against pandas.

dask scheduler --host gridnet://sched:8786    # anywhere on the grid
dask worker gridnet://sched:8786              # on each machine that should work
python examples/dask_shuffle.py
"""

import dask.dataframe
import numpy
import pandas
from distributed import Client

random = numpy.random.default_rng(1)
table = pandas.DataFrame({"key": random.integers(1000, size=200_000), "value": random.random(200_000)})

with Client("gridnet://sched:8786") as client:
    client.wait_for_workers(1)
    shuffled = dask.dataframe.from_pandas(table, npartitions=12).shuffle("key")
    medians = shuffled.map_partitions(lambda part: part.groupby("key").median()).compute()
    pandas.testing.assert_frame_equal(medians.sort_index(), table.groupby("key").median())
    print(f"{len(medians)} medians from {len(client.nthreads())} workers agree with pandas")
