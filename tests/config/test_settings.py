import re
import runpy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import PROJECT, load_settings
from swacal_ray.config import Settings, flatten
from swacal_ray.config.load import shipped_recipes
from swacal_ray.config.scopes import REPORTED, scope_of
from swacal_ray.errors import InputError
from swacal_ray.redact import redact, redact_uri

KEYS = list(flatten(Settings().model_dump()))


@pytest.mark.parametrize("recipe", shipped_recipes())
def test_every_shipped_recipe_loads(recipe):
    assert load_settings(recipe).recipe == recipe


def test_every_setting_has_a_scope_and_the_docs_are_those_of_the_code():
    page = (PROJECT / "docs/settings.md").read_text()
    assert set(re.findall(r"^\| `([\w.]+)` \|.*\w.* \|$", page, re.MULTILINE)) == set(KEYS)
    assert runpy.run_path(PROJECT / "docs/make_settings.py")["with_table"](page) == page, "run docs/make_settings.py"
    assert {scope_of(key) for key in KEYS} == {*REPORTED, "sweep", "none"} - {"tail"}  # which is for new ones


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("train.epoch", "train.epochs"), ("epochs", "train.epochs"), ("swa.peak", "swa.peak_lr"), ("Seed", "seed")],
)
def test_an_unknown_setting_names_the_nearest(typed, meant):
    with pytest.raises(InputError, match=f"Unknown setting {typed}. Did you mean {meant}?"):
        load_settings("digits", [f"{typed}=1"])


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("train.epochs=many", "train.epochs=many: .*integer"),
        ("train.epochs=2.5", "train.epochs=2.5"),
        ("train.lr=nan", "train.lr=nan: .*finite"),
        ("train.lr=0,1", "train.lr=0,1: .*number"),
        ("swa.shape=cosine", "'cyclic' or 'constant'"),
        ("swa.cycle_epochs=3", "fewer than two snapshots"),
        ("train.epochs=1", "no epoch for the tail"),
        ("swa.floor_lr=1", "below swa.peak_lr"),
        ("cluster.workers=33", "fewer than two images"),
        ("model.pretrained=true", "no published weights"),
        ("name=../elsewhere", "one folder under"),
        ("storage=gcp://bucket", "neither a local path nor an address"),
        ("storage=smb://host/share", "needs a driver for smb://, on every node: pip install smbprotocol"),
        ("data.val_fraction=0.9", "nothing to train on"),
        ("epochs", "Write key=value"),
    ],
)
def test_a_bad_value_is_refused_by_name(word, message):
    with pytest.raises(InputError, match=message):
        load_settings("digits", [word])


@given(st.from_regex(r"[a-z0-9][a-zA-Z0-9_.+=#]{0,8}", fullmatch=True).filter(lambda s: s not in ("auto", "null")))
def test_text_stays_text(name):
    assert load_settings("digits", [f"name={name}"]).name == name


def test_a_recipe_file_extends_a_shipped_one_and_words_win(tmp_path):
    file = tmp_path / "mine.yaml"
    text = "extends: cifar10\r\nseed: 010\r\ntrain.lr: 1e-3\r\ntracking:\r\n  experiment: no\r\n  uri: off\r\n"
    file.write_text(text, encoding="utf-8-sig")
    settings = load_settings(str(file), ["data.size=16"])
    assert (settings.recipe, settings.model.name, settings.data.size) == ("mine", "small_cnn", 16)
    assert (settings.seed, settings.lr, settings.tracking.experiment, settings.tracking.uri) == (10, 0.001, "no", "off")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  epochs: 8\ntrain:\n  lr: 1", "train is set twice"),
        ("train:\n  epochs: 8\ntrain.epochs: 9", "train.epochs is set twice"),
        ("- 1", "key: value"),
        ("a: [", "as YAML"),
        ("extends: nothing", "shipped recipe"),
    ],
)
def test_a_bad_recipe_file_is_refused(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings(str(tmp_path / "bad.yaml"))


def test_rates_follow_from_whether_the_model_is_pretrained():
    assert load_settings("images-resnet18").lr == 0.01
    assert load_settings("images", ["model.pretrained=false"]).lr == 0.1
    assert load_settings("images", ["model.name=small_cnn"]).pretrained is False


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("at https://me:p@ss/w0rd@host:5000/x failed", "at https://***@host:5000/x failed"),
        ("postgresql://db/x?user=me&password=hunter2&a=1", "postgresql://db/x?user=me&password=***&a=1"),
        ("s3://bucket/runs", "s3://bucket/runs"),
        ("s3://bucket/icons/logo@2x.png", "s3://bucket/icons/logo@2x.png"),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
    ],
)
def test_credentials_are_masked(text, masked):
    assert redact(text) == masked


@pytest.mark.parametrize("uri", ["postgresql://me:hunter 2@db/x", "mssql+pyodbc:///?odbc_connect=PWD%3Dhunter2"])
def test_an_address_is_masked_wherever_its_password_stands(uri):
    assert "hunter" not in redact_uri(uri)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Age (years)", ["Age (years)"]),
        ("[Age (years), 'site']", ["Age (years)", "site"]),
        ("(a) cat,dog (b)", ["(a) cat", "dog (b)"]),
        ("[1] cat, dog [2]", ["[1] cat", "dog [2]"]),
        ("(cat, dog)", ["cat", "dog"]),
        ("dogs', 5\"", ["dogs'", '5"']),
    ],
)
def test_only_a_pair_that_encloses_a_whole_list_or_name_is_stripped(text, names):
    assert list(load_settings("images", [f"eval.slice_by={text}"]).eval.slice_by) == names
