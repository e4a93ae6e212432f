"""The background process in which a worker publishes its cases. farm/tracking/relay.py starts it."""

import json
import signal
import sys
from pathlib import Path

from farm.errors import FarmError, warn
from farm.manager.looking import Observer
from farm.manager.syncing import Syncer
from farm.settings import Settings
from farm.store.layout import Layout
from farm.store.state import Census
from farm.tracking.tracker import Limits

_LIMITS = Limits(jobs=4, timeout=120)


def main(root: Path, order_path: Path) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the trackers' clients are stopped too
    order = json.loads(order_path.read_bytes())
    layout, settings = Layout(root), Settings.from_dict(order["settings"])
    try:
        syncer = Syncer(layout, settings, _LIMITS, order["trackers"])
        deliveries = syncer.relay(lambda: Observer(layout, settings).look(Census()), order["cases"], order["writer"])
    except (FarmError, OSError) as error:
        warn(f"this worker's runs are not uploaded yet: {error}")
        return 1
    for delivery in deliveries:
        for line in delivery.complaints():
            warn(f"{line}; `farm sync` uploads what is missing")
    return not all(delivery.complete for delivery in deliveries)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
