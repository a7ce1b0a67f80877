"""Runs moto's server, with Kinesis's records kept where Amazon keeps them.

moto copies a shard's records when it is split or merged, and goes on writing to the closed shard.
"""

import sys
from collections import OrderedDict
from collections.abc import Callable
from copy import copy

from moto.kinesis.models import Stream
from moto.server import main


def without_copying(reshard: Callable[..., None]) -> Callable[..., None]:
    def corrected(stream: Stream, *args: str) -> None:
        # The original sees empty twins, so that readers never see a shard without its records.
        twin = copy(stream)
        twin.shards = {name: copy(shard) for name, shard in stream.shards.items()}
        for shard in twin.shards.values():
            shard.records = OrderedDict()
        reshard(twin, *args)
        for name, shard in stream.shards.items():
            twin.shards[name].records = shard.records
        stream.shards = twin.shards

    return corrected


def among_open(choose: Callable[..., object]) -> Callable[..., object]:
    def corrected(stream: Stream, *args: str) -> object:
        twin = copy(stream)
        twin.shards = {
            name: shard for name, shard in stream.shards.items() if shard.is_open
        }
        return choose(twin, *args)

    return corrected


for method, correct in {
    "split_shard": without_copying,
    "merge_shards": without_copying,
    "get_shard_for_key": among_open,
}.items():
    setattr(Stream, method, correct(getattr(Stream, method)))
main(sys.argv[1:])
