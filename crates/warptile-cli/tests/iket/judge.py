"""Prints, as JSON, what NVIDIA's own code makes of our files: `judge.py cubins|perfetto FILE...`."""

import json
import sys
from pathlib import Path

import iket


def cubin(path: str) -> object:
    context = iket.Context(Path(path).read_bytes())
    if not context.is_instrumented():
        return None
    ranges = {it.range_id: [it.range_name, int(it.range_type)] for it in context.get_all_ranges()}
    events = [
        [it.event_id, it.event_name, int(it.instrument_method), int(it.payload_type)]
        + [int(it.event_pos), ranges.get(it.range_id)]
        for it in context.get_all_events()
        if it.event_id not in (iket.ReservedZeroEventId, iket.ReservedRangePopEventId)
    ]
    sites = {
        kernel.kernel_name: [point.event_attr.event_id for point in kernel.instrument_points]
        for kernel in context.get_kernels_instrument_info()
    }
    return {"events": sorted(events), "sites": sites}


def perfetto(path: str) -> object:
    """Each slice and instant. It fails unless every track's begins and ends pair up in order."""
    from iket.profiler.perfetto_trace_pb2 import Trace, TrackEvent

    tracks: dict[int, str] = {}
    times: dict[int, int] = {}
    unended: dict[int, list[object]] = {}
    found = []
    for packet in Trace.FromString(Path(path).read_bytes()).packet:
        track, event = packet.track_descriptor, packet.track_event
        if packet.HasField("track_descriptor"):
            above = tracks[track.parent_uuid] if track.parent_uuid else ""
            tracks[track.uuid] = f"{above}/{track.name}"
            continue
        assert packet.timestamp >= times.get(event.track_uuid, 0)
        times[event.track_uuid] = packet.timestamp
        if event.type == TrackEvent.TYPE_SLICE_END:
            unended.pop(event.track_uuid).append(packet.timestamp)
            continue
        assert event.track_uuid not in unended
        values = {it.name: getattr(it, it.WhichOneof("value")) for it in event.debug_annotations}
        found.append([tracks[event.track_uuid], event.name, values, packet.timestamp])
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            unended[event.track_uuid] = found[-1]
    assert not unended
    return found


if __name__ == "__main__":
    read = {"cubins": cubin, "perfetto": perfetto}[sys.argv[1]]
    print(json.dumps([read(path) for path in sys.argv[2:]]))
