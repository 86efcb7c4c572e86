"""When time alone can next change the judgement of a job whose ranks stay as they are.

A new threshold in the detectors belongs here too, or it acts up to 40 s late for a large job.
"""

import math

from wavewatch.diagnosis import holds
from wavewatch.diagnosis.detection import Finding
from wavewatch.diagnosis.probed_jobs import STARTING_S
from wavewatch.diagnosis.views import JobView


def unchanged_for_s(view: JobView, finding: Finding | None) -> float:
    """0 where it must be watched all the time."""
    if finding and (finding.progress or finding.held not in (None, holds.SERVICE, holds.LONE)):
        return 0
    ranks, timings = view.ranks, view.timings
    stall_s = max((rank.still_s for rank in ranks if rank.state == "stalled"), default=None)
    idle_s = min((rank.still_s for rank in ranks if rank.state == "idle"), default=None)
    silent_s = min((rank.still_s for rank in ranks if rank.state == "silent"), default=None)
    left = [] if silent_s is None else [timings.silent_after_s - silent_s]
    if stall_s is not None:
        left += [
            each - stall_s for each in (timings.suspect_after_s, 2 * timings.suspect_after_s, STARTING_S)
        ]
    elif idle_s is not None:
        left += [each - idle_s for each in (timings.suspect_after_s, timings.idle_after_s, STARTING_S)]
    if (
        finding
        and finding.alert_after_s
        and (until_alert_s := finding.alert_after_s - (finding.lasted_s or 0)) > 0
    ):
        # A burst of I/O shortly before the alert would hold it.
        may_save = any(rank.state in ("idle", "working") for rank in ranks)
        if may_save and until_alert_s <= holds.AFTER_IO_S:
            return 0
        left.append(until_alert_s - holds.AFTER_IO_S * may_save)
    return min((each for each in left if each > 0), default=math.inf)
