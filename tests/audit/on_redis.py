"""Prints the URL of each Redis saver and what an audit must find. Serves until its input ends."""

import json
import sys

from amnesia_check.stores.embedded import EmbeddedRedis
from audit import runs
from redis_saver import redis_saver

for kind, prefix in {"RedisSaver": "checkpoint", "ShallowRedisSaver": "shop:cp"}.items():
    saver = redis_saver(kind, url := EmbeddedRedis().url, checkpoint_prefix=prefix)
    expected = runs.write_healthy(runs.agent(saver), durability="exit")
    print(json.dumps([url, expected | runs.write_faults(saver)]), flush=True)
sys.stdin.read()
