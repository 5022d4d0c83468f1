"""A process that campaigns for a Lease and, while it leads, appends to a shared file.

Usage: candidate.py KUBECONFIG NAMESPACE IDENTITY JOURNAL DURATION DEADLINE PERIOD
"""

import asyncio
import signal
import sys
import time
from contextlib import suppress

from netctl.client.config import load_config
from netctl.runtime.election.elector import ElectionSettings, LeaderElector, LeadershipLost


async def main(kubeconfig, namespace, identity, journal, *durations):
    async def work():
        while True:
            # Read before the check, so that a stop just after the check cannot make it later.
            now = time.time()
            elector.check()
            print(now, identity, file=journal, flush=True)
            await asyncio.sleep(0.01)

    async def announce():
        await elector.first_round.wait()
        print("campaigning", flush=True)

    settings = ElectionSettings(*map(float, durations))
    elector = LeaderElector(load_config(kubeconfig), "lock", namespace, settings, identity=identity)
    running = asyncio.create_task(elector.run(work))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    await announce()
    with suppress(asyncio.CancelledError):
        await running


if __name__ == "__main__":
    with open(sys.argv[4], "a") as shared:
        try:
            asyncio.run(main(*sys.argv[1:4], shared, *sys.argv[5:]))
        except LeadershipLost as error:
            sys.exit(str(error))
