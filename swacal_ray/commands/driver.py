"""What the commands that use Ray have in common: checks, the connection, the display and the data."""

import os
import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from swacal_ray.cluster.places import check_outlives_job, check_shared
from swacal_ray.config.schema import Settings
from swacal_ray.data.dataset import Dataset, assemble, read_manifest
from swacal_ray.data.pack import Pack
from swacal_ray.pipeline.events import Notice, Status
from swacal_ray.reporting.progress import Display
from swacal_ray.store.folder import Folder
from swacal_ray.store.run import check_writable

if TYPE_CHECKING:
    from swacal_ray.cluster.session import Session


class Driver(ExitStack):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.display = Display()
        self._address = settings.cluster.address or os.environ.get("RAY_ADDRESS")

    def __enter__(self) -> Self:
        check_outlives_job(self.settings)
        if ":" in self.settings.model.name:
            sys.path.append(str(Path.cwd()))  # as `python` itself would, for the user's own module
        super().__enter__()
        with ExitStack() as on_error:
            on_error.push(self)
            self.enter_context(self.display)
            if self._address and self.session.has_several_nodes():
                check_shared(self.settings)
            check_writable(Folder.at(self.settings.storage), "storage")
            on_error.pop_all()
        return self

    @cached_property
    def session(self) -> "Session":
        """Ray is started on first use, so a command that finds all its work done never waits for it."""
        from swacal_ray.cluster.session import Session

        session = Session(self.settings.cluster, self._address, self.display)
        self.callback(self.disconnect)
        return session

    def disconnect(self) -> None:
        """End all that runs on Ray for this command."""
        if session := vars(self).pop("session", None):
            session.close()

    def dataset(self) -> Dataset:
        data, cache = self.settings.data, Folder.at(self.settings.cache)
        self.display(Status("Listing the images"))
        manifest = read_manifest(data, cache)
        pack = Pack.of(manifest, data.size, cache)
        if pack.missing_shards():
            from swacal_ray.cluster.prepare import pack_images

            check_writable(cache, "data.cache")
            pack_images(self.session, manifest, pack, self.display)
        dataset = assemble(manifest, pack, data)
        for line in (f"Data: {dataset.describe()}", *dataset.notes):
            self.display(Notice(line))
        return dataset
