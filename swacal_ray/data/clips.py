"""Clips as they are packed: a bounded number of JPEG frames, already at the size that the network sees.

Packing pays once for video decoding and resizing. Training then decodes only the few small frames that it samples.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from swacal_ray.data.framing import Framing
from swacal_ray.data.images import MAX_PIXELS, UnreadableError, decode

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".avi", ".webm", ".mov", ".mkv"})
ANIMATED = ".gif"
FOREIGN_VIDEO_SUFFIXES = frozenset({".mpg", ".mpeg", ".wmv", ".flv", ".mts", ".3gp", ".ogv"})
MAX_FRAMES = 100_000
KEPT_PER_SAMPLED = 4
"""A long clip is thinned evenly to this many times the sampled frames, which leaves room for jitter."""
MIDDLE = 0.5
"""The phase at which frames are sampled for evaluation."""

_QUALITY = 95
_HDR = {16: "PQ", 18: "HLG"}  # transfer curves, as ITU-T H.273 numbers them
_CONTAINERS = "mov,avi,matroska,gif"  # FFmpeg also knows playlists, which would make it open other files and hosts

Frame = NDArray[np.uint8]


def spread(length: int, count: int, phase: float = MIDDLE) -> NDArray[np.int64]:
    """One position from each of `count` equal stretches of a clip, `phase` of the way in. A short clip repeats some."""
    return np.minimum(((np.arange(count) + phase) * length / count).astype(np.int64), length - 1)


def kept(length: int, frames: int) -> NDArray[np.int64]:
    if not 0 < length <= MAX_FRAMES:
        raise UnreadableError(f"it has {length:,} frames, and a clip may have from 1 to {MAX_FRAMES:,}")
    return spread(length, min(length, KEPT_PER_SAMPLED * frames))


def in_numeric_order(names: Sequence[str]) -> list[str]:
    """`2.jpg` comes before `10.jpg`, with or without leading zeros or gaps."""
    return sorted(names, key=lambda name: [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", name.lower())])


def pack_frames(files: dict[str, bytes], size: int, framing: Framing) -> bytes:
    """From image files by name, in their order."""

    def frames() -> Iterator[Frame]:
        for name, data in files.items():
            try:
                yield decode(data, size, framing)
            except UnreadableError as error:
                raise UnreadableError(f"{name}: {error}") from None

    return _record(frames())


def pack_video(data: bytes, size: int, frames: int, framing: Framing) -> bytes:
    import av

    if framing.needs_depth:
        raise UnreadableError("video is read at 8 bits, too few for data.window; save its frames as PNG")
    try:
        with av.open(io.BytesIO(data), "r", options={"format_whitelist": _CONTAINERS}) as video:
            if not video.streams.video or not video.streams.video[0].codec_context:
                raise UnreadableError("it holds no video in a known codec")
            stream = video.streams.video[0]
            width, height = stream.codec_context.width, stream.codec_context.height
            if width * height > MAX_PIXELS:
                raise UnreadableError(f"{width}×{height} is over the limit of {MAX_PIXELS:,} pixels")
            packets = _whole_packets(stream)  # counted, since many files state no length or a wrong one
            wanted = Counter(_by_time([packet for packet in packets if not packet.is_discard], frames).tolist())
            pictures = (picture for packet in [*packets, None] for picture in stream.decode(packet))
            upright: Iterator[Image.Image] = (
                _upright(picture) for number, picture in enumerate(pictures) for _ in range(wanted[number])
            )
            return _record(framing.square(picture, size) for picture in upright)
    except av.FFmpegError as error:
        raise UnreadableError(f"not an MP4, MOV, AVI, WebM, MKV or GIF video that decodes ({error.strerror})") from None


def sample_frames(record: bytes, phase: float, out: NDArray[np.uint8]) -> None:
    """Decode frames from across the whole clip into `out`, which is (frames, size, size, 3)."""
    length = int.from_bytes(record[:4], "little")
    bounds = np.frombuffer(record, "<u4", length + 1, offset=4)
    for frame, position in zip(out, spread(length, len(out), phase), strict=True):
        simplejpeg.decode_jpeg(memoryview(record)[bounds[position] : bounds[position + 1]], buffer=frame)


def _upright(picture: "VideoFrame") -> Image.Image:
    if curve := _HDR.get(picture.color_trc):
        raise UnreadableError(
            f"it is HDR ({curve}), whose tones would be wrong. Convert it, as with `ffmpeg -i in.mov -vf "
            "zscale=t=linear,tonemap=hable,zscale=t=bt709:p=bt709:m=bt709,format=yuv420p out.mp4`"
        )
    matrix = picture.side_data.get("DISPLAYMATRIX")
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist() if matrix else np.eye(3)
    image = picture.to_image()
    if a * d < b * c:  # a mirror image, which FFmpeg's angle does not tell
        image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return image.rotate(picture.rotation, expand=True)


def _by_time(packets: list[Any], frames: int) -> NDArray[np.int64]:
    """The numbers of the frames to keep. Where their rate varies, those that are on screen at even moments."""
    evenly, times = kept(len(packets), frames), np.sort([packet.pts for packet in packets if packet.pts is not None])
    if len(times) < max(len(packets), 3) or (gaps := np.diff(times)).max() <= 1.5 * gaps.min():
        return evenly
    count, length = KEPT_PER_SAMPLED * frames, times[-1] - times[0] + np.median(gaps)
    return np.searchsorted(times, times[0] + (np.arange(count) + MIDDLE) * length / count, side="right") - 1


def _whole_packets(stream: "VideoStream") -> list[Any]:
    """A file that was cut off still decodes, but only to the beginning of its clip."""
    container: Any = stream.container
    packets, seconds = [], 0.0
    for packet in (packet for packet in container.demux() if packet.size):
        packets += [packet] if packet.stream is stream else []
        seconds = max(seconds, float(((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base))
    if "mov" in container.format.name:  # its index lists only the frames that an edit needs, each with its place
        is_cut = len(packets) < len(stream.index_entries) - 2
    elif stream.frames:  # AVI also counts frames that were dropped, and numbers its packets by frame
        last = max((packet.pts or packet.dts or 0 for packet in packets), default=0)
        is_cut = (last + 1 if container.format.name == "avi" else len(packets)) < stream.frames - 2
    else:  # only a duration, in microseconds, which is that of the longest stream
        is_cut = seconds + 2 / float(stream.average_rate or 1) < 0.9e-6 * (container.duration or 0)
    if is_cut:
        raise UnreadableError(f"it is cut off after {len(packets):,} frames")
    return packets


def _record(frames: Iterator[Frame]) -> bytes:
    """The number of frames, where each starts and the last ends, and then the JPEGs."""
    jpegs = [simplejpeg.encode_jpeg(frame, _QUALITY) for frame in frames]
    if not jpegs:
        raise UnreadableError("none of its frames could be decoded")
    bounds = np.cumsum([4 * (len(jpegs) + 2), *map(len, jpegs)])
    return np.array([len(jpegs), *bounds], "<u4").tobytes() + b"".join(jpegs)
