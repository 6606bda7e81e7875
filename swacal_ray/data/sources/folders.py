"""Class folders, with or without split folders above them."""

import posixpath
from collections import Counter

from swacal_ray.data.clips import VIDEO_SUFFIXES
from swacal_ray.data.codec import suffix
from swacal_ray.data.companions import companions
from swacal_ray.data.images import FOREIGN_SUFFIXES, FROM_DICOM, SUFFIXES
from swacal_ray.data.listing import Stamps, find_clips, find_images, list_files
from swacal_ray.data.manifest import Example, Manifest, build_manifest
from swacal_ray.data.sources.base import Source
from swacal_ray.data.sources.tree import placed
from swacal_ray.errors import InputError, some
from swacal_ray.store import Folder


class Folders(Source):
    def manifest(self) -> Manifest:
        return read_folders(self.root, bool(self.data.frames), self.storage, self.cache)


def read_folders(root: Folder, clips: bool = False, *own: Folder) -> Manifest:
    """`own` are the folders that swacal writes to, which are never data."""
    files = list_files(root)
    inside = tuple(f"{one}/".removeprefix(f"{root}/") for one in own if one.url.startswith(f"{root}/"))
    hidden = {path: files.pop(path) for path in list(files) if path.startswith(inside)}
    manifest = from_listing(root, files, clips)
    if strays := sorted(find_clips(hidden) if clips else find_images(hidden)):
        manifest.notes.insert(
            0, f"Left out {len(strays):,} example(s) that lie in `storage` or data.cache: {some(strays, 3)}."
        )
    return manifest


def from_listing(root: Folder, files: Stamps, clips: bool) -> Manifest:
    beside = companions(find_images(files))
    files = {path: stamp for path, stamp in files.items() if path not in beside}
    found = _examples(root, files, clips)
    places, notes = placed(str(root), found)
    examples = [Example(path, path, found[path], label, split) for path, (label, split) in places.items()]
    if beside:
        notes.append(
            f"Left out {len(beside):,} mask(s) or flow image(s) that go with others: {some(sorted(beside), 3)}."
        )
    # A README beside the class folders is no news, but files inside them that were not read are.
    depth = min((path.count("/") for path in places), default=1)
    unread = [
        path for path in files.keys() - found if not (posixpath.dirname(path) in found and suffix(path) in SUFFIXES)
    ]
    others = Counter(suffix(path) or "no suffix" for path in unread if path.count("/") >= depth and path[-1] != "/")
    if others:
        kinds = [f"{kind} ({count:,})" for kind, count in sorted(others.items())]
        notes.append(f"Left out files that are not {'clips' if clips else 'images'}: {some(kinds)}.")
    return build_manifest(root, examples, notes)


def _examples(root: Folder, files: Stamps, clips: bool) -> Stamps:
    if foreign := sorted(path for path in files if suffix(path) in FOREIGN_SUFFIXES):
        remedy = FROM_DICOM if suffix(foreign[0]) in (".dcm", ".dicom") else "Convert them to PNG."
        raise InputError(f"{root} holds images in a format that is not read: {some(foreign)}. {remedy}")
    found = find_clips(files) if clips else find_images(files)
    if not found:
        wanted = f"folders of frames or videos ({' '.join(sorted(VIDEO_SUFFIXES))})" if clips else "images"
        hint = " For its videos, use the `videos` recipe." if not clips and find_clips(files) else ""
        raise InputError(f"{root} holds no {wanted}.{hint}")
    if garbled := [ascii(path) for path in found if path != path.encode(errors="replace").decode()]:
        raise InputError(f"File names in {root} that are not UTF-8: {some(garbled)}. Rename them.")
    return found
