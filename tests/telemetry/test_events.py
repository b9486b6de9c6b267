import time
from concurrent.futures import ThreadPoolExecutor

from ipw.telemetry.events import EventRecorder, EventType


def test_an_event_type_is_its_plain_string():
    event = EventRecorder().record(EventType.TOOL_CALL_START, tool="t")
    assert event.event_type == f"{event.event_type}" == "tool_call_start"
    assert repr(event.event_type) == "'tool_call_start'"
    assert event.metadata == {"tool": "t"} and abs(event.timestamp - time.time()) < 60


def test_threads_lose_no_event_and_keep_time_in_order():
    recorder = EventRecorder()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: recorder.record("mark", n=n), range(2000)))
    events = recorder.get_events()
    recorder.clear()
    assert sorted(event.metadata["n"] for event in events) == list(range(2000))
    assert events == sorted(events, key=lambda event: event.timestamp)
    assert recorder.get_events() == []
