"""Events, sensors, and the process that samples them."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.telemetry._clock import ANCHOR_SECONDS, now
    from ipw.telemetry._finding import find_readers
    from ipw.telemetry._meters.address import KINDS, address_of, sees_host
    from ipw.telemetry._poller import HEADER
    from ipw.telemetry._readings import ReadingsFile
    from ipw.telemetry._remote.server import serve_readings
    from ipw.telemetry._remote.timeline import Timeline
    from ipw.telemetry._sampler import Sampler
    from ipw.telemetry._sampling import offered_by
    from ipw.telemetry._spans import (
        Cancels,
        OpenSpan,
        Span,
        as_a_query,
        events_since,
        new_span_id,
        pair_events,
        total_tokens,
    )
    from ipw.telemetry.events import QUERY, Event, EventRecorder
else:
    __getattr__, __dir__ = on_first_use(__name__)
