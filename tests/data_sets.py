"""Write the same records in every format that is read."""

import csv
import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

import ngramkit

NESTING = ["jsonl", "jsonl.gz", "parquet", "feather", "arrow"]
FORMATS = [*NESTING, "csv", "tsv"]


def write(path, rows, schema=None):
    """Write dicts in the format that the name says, in several row groups or batches. Returns the path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    ending = path.name.partition(".")[2]
    if ending.startswith("jsonl"):
        content = "".join(json.dumps(row) + "\n" for row in rows).encode()
        path.write_bytes(gzip.compress(content) if ending.endswith("gz") else content)
    elif ending in ("csv", "tsv"):
        with open(path, "w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="," if ending == "csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)
    else:
        table = pa.Table.from_pylist(rows, schema)
        if ending == "parquet":
            pyarrow.parquet.write_table(table, path, row_group_size=3)
        elif ending == "feather":
            pyarrow.feather.write_feather(table, path, chunksize=3)
        else:
            with pa.ipc.new_stream(path, table.schema) as stream:
                stream.write_table(table, 3)
    return path


def arpa(text, **settings):
    """The ARPA file of the model of a text."""
    ngramkit.train(text, smoothing="witten-bell", output="compared.arpa", **settings)
    return Path("compared.arpa").read_text("utf-8")
