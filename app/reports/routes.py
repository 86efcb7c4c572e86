from typing import Annotated

from fastapi import APIRouter, Query, Response

from wavewatch.app.access.callers import Viewer
from wavewatch.app.core.context import Current
from wavewatch.app.core.listing import Listing
from wavewatch.app.reports import service

router = APIRouter(tags=["reports"])
Weeks = Annotated[int, Query(ge=1, le=service.MOST_WEEKS)]


class _Csv(Response):
    media_type = "text/csv"


@router.get("/reports/lost-gpu-hours")
def lost_gpu_hours(
    context: Current, _: Viewer, by: service.Grouping = "week", weeks: Weeks = 12
) -> Listing[service.Loss]:
    """The time for which jobs stood still, times their GPUs. A node bears the hangs blamed on it."""
    return Listing(service.lost_gpu_hours(context, by, weeks), None)


@router.get("/reports/lost-gpu-hours.csv", response_class=_Csv)
def lost_gpu_hours_as_csv(
    context: Current, _: Viewer, by: service.Grouping = "week", weeks: Weeks = 12
) -> _Csv:
    headers = {"Content-Disposition": f'attachment; filename="lost-gpu-hours-by-{by}.csv"'}
    return _Csv(service.as_csv(by, service.lost_gpu_hours(context, by, weeks)), headers=headers)
