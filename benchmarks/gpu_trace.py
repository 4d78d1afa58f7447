"""Reads the two CSV files of Alibaba's cluster-trace-gpu-v2023."""

import csv
from pathlib import Path
from typing import NamedTuple

from berth.sandbox.objects import GPU

Size = tuple[int, int, int]
"""Millicores, MiB and GPUs. A share of a GPU counts as a whole one."""


class Task(NamedTuple):
    size: Size
    created: int
    started: int | None
    ended: int


def read_trace(folder: Path) -> tuple[list[Size], list[Task]]:
    """Returns the nodes and the tasks."""

    def rows(name: str) -> list[dict[str, str]]:
        return list(csv.DictReader((folder / name).read_text().splitlines()))

    def size(row: dict[str, str], gpus: str) -> Size:
        return int(row["cpu_milli"]), int(row["memory_mib"]), int(row[gpus])

    tasks = [
        Task(
            size(row, "num_gpu"),
            int(row["creation_time"]),
            int(row["scheduled_time"]) if row["scheduled_time"] else None,
            int(row["deletion_time"]),
        )
        for row in rows("openb_pod_list_default.csv")
    ]
    return [size(row, "gpu") for row in rows("openb_node_list_all_node.csv")], tasks


def amounts(size: Size) -> dict[str, str]:
    return {"cpu": f"{size[0]}m", "memory": f"{size[1]}Mi", GPU: str(size[2])}
