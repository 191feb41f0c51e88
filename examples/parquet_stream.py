"""Fit Parquet files batch by batch, in memory that does not grow with their size.

python examples/parquet_stream.py [rows in each of three generated files]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import lsqcore as lsq

REGIONS, BATCH = ["north", "south", "west"], 50_000


def write(path, rows, rng):
    schema = pa.schema({"time": pa.int64(), "region": pa.string(), "load": pa.float64()})
    with pq.ParquetWriter(path, schema) as writer:
        for _ in range(0, rows, BATCH):
            seconds, region = rng.integers(0, 10**7, BATCH), rng.integers(0, 3, BATCH)
            load = 50 + 1e-6 * seconds + 5 * region + rng.normal(0, 2, BATCH)
            columns = [1_760_000_000 + seconds, np.take(REGIONS, region), load]
            writer.write_table(pa.table(columns, schema=schema))


def batches(paths):
    for path in paths:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for group in range(file.num_row_groups):
                table = file.read_row_group(group)
                yield table, table.select(["load"])


with tempfile.TemporaryDirectory() as folder:
    paths = [Path(folder, f"part{i}.parquet") for i in range(3)]
    for seed, path in enumerate(paths):
        write(path, int(sys.argv[1]) if sys.argv[1:] else 100_000, np.random.default_rng(seed))
    basis = lsq.Linear().on("time") + lsq.OneHot(REGIONS).on("region")
    print(lsq.Gram.from_chunks(batches(paths), basis=basis).regress().summary())
