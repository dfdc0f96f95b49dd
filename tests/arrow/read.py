"""Fails unless pyarrow reads from an IPC file the rows that `tests/kernels/columns.cu` makes."""

import sys

import pyarrow as pa  # type: ignore[import-not-found]

BATCH_ROWS = [1003, 3, 0]


def expected(t: int) -> dict[str, object]:
    if t % 5 == 4:
        return {"numbers": None, "bytes": None, "text": None}
    items = range(t % 7)
    return {
        "numbers": [10 * i - t for i in items],
        "bytes": bytes((i - t) % 256 for i in items),
        "text": "".join(chr(0xE0 + (t + i) % 20) for i in items),
    }


def main(path: str) -> None:
    table = pa.ipc.open_file(path).read_all()
    table.validate(full=True)
    types = [pa.large_list(pa.int32()), pa.large_binary(), pa.large_string()]
    if table.schema.types != types:
        sys.exit(f"the types are {table.schema.types}, not {types}")
    rows = [expected(t) for count in BATCH_ROWS for t in range(count)]
    for number, (seen, row) in enumerate(zip(table.to_pylist(), rows, strict=True)):
        if seen != row:
            sys.exit(f"row {number} is {seen}, not {row}")
    print(f"pyarrow {pa.__version__} read the same {len(rows)} rows")


if __name__ == "__main__":
    main(sys.argv[1])
