"""Whether a dispatch has gained or lost waves from one look to the next."""

from collections import Counter
from typing import NamedTuple

from wavewatch.diagnosis.tracks import find_dispatch
from wavewatch.diagnosis.wording import count
from wavewatch.model.waves import Dispatch, Look, WaveKey


class Change(NamedTuple):
    text: str
    certain: bool = True  # False: it may only seem so, since a look is cut


def find_change(earlier_look: Look, later_look: Look, dispatch: Dispatch) -> Change | None:
    """What a whole look lacks is not there. What a cut look lacks proves nothing."""
    earlier, later = find_dispatch(earlier_look, dispatch), find_dispatch(later_look, dispatch)
    if earlier is None or later is None:
        if (earlier_look if earlier is None else later_look).cut:
            return Change("a snapshot is cut, and lacks this dispatch", certain=False)
        return Change(f"the dispatch {'began' if earlier is None else 'ended'} between the snapshots")
    if earlier.grid_size and later.grid_size and earlier.grid_size != later.grid_size:
        return Change("the dispatch began between the snapshots")
    before, after = (Counter(each.key for each in one.residents()) for one in (earlier, later))
    ended = 0 if later_look.cut else (before - after).total()
    began = 0 if earlier_look.cut else (after - before).total()
    if ended or began:
        return Change(f"{count(ended, 'wave')} ended and {began:,} began between the snapshots")
    old, new = _live_lanes(earlier), _live_lanes(later)
    if any(lanes and old.get(key) and old[key] != lanes for key, lanes in new.items()):
        return Change("lanes ended between the snapshots")
    if before != after:
        return Change("a snapshot is cut, and lacks some of the other's waves", certain=False)
    return None


def _live_lanes(dispatch: Dispatch) -> dict[WaveKey, int]:
    """0 where the source does not say."""
    return {each.key: sum(mask for mask, _ in each.wave.lanes) for each in dispatch.residents()}
