import signal

import pytest

from formats import KINDS, content, write_as
from support import TINY_CLIPS, assert_same_predictions, make_clips, make_images, prepare, tiny, wait_for
from swacal_ray.store import Folder

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_reads_the_same_from_s3(site, run, tmp_path, kind):
    parts = {
        split: make_images(tmp_path / "folders" / split, count=12, seed=n) for n, split in enumerate(("train", "test"))
    }
    run.fs.put(str(write_as(kind, parts, tmp_path / "packed")), f"bucket/{kind}-data", recursive=True)
    on_s3, here = (
        tiny(f"s3://bucket/{kind}-data", run, "data.exact_splits=false"),
        tiny(tmp_path / "folders", tmp_path, "data.exact_splits=false"),
    )
    assert content(prepare(on_s3)) == content(prepare(here))


def test_clips_are_packed_on_s3_streamed_to_two_nodes_and_resume_exactly(site, run, tmp_path):
    run.fs.put(str(make_clips(tmp_path / "clips")), "bucket/clips", recursive=True)
    words = (
        *TINY_CLIPS,
        "model.name=own_networks:gated_3d",
        "data.path=s3://bucket/clips",
        "train.epochs=4",
        "swa.cycle_epochs=0.5",
        "cluster.workers=2",
        "tracking.uri=off",
        f"data.cache={run}-cache",
    )
    reference = Folder.at(f"{run}-unbroken")
    site.finish(site.start(reference, *words))

    site.gate.close(after_steps=6)
    job = site.start(run, *words, MALLOC_PERTURB_="165")
    site.gate.reached(job)
    wait_for(lambda: (run / "checkpoints").names())
    job.send_signal(signal.SIGTERM)  # as `ray job stop` does
    site.finish(job, code=130)
    site.assert_clean()
    site.gate.open()
    cache = Folder.at(f"{run}-cache")
    (shard,) = [file for file in cache.fs.find(cache.url) if "records-" in file]
    data = cache.fs.cat_file(shard)
    cache.fs.pipe_file(shard, data[:-2000] + data[-2000:][::-1])  # a clip or two, which one worker meets alone
    output = site.finish(site.start(run, *words))
    assert "Resuming trunk at step 4." in output
    assert "is damaged, so it is made again" in output
    assert_same_predictions(run, reference)
