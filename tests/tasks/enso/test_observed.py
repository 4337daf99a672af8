import itertools
import socket

import numpy as np
import pytest

from sciproctor.core.condition import Condition
from sciproctor.core.errors import InputError
from sciproctor.core.files import sha256_file
from sciproctor.tasks.enso.download import ATTEMPTS, Downloader, DownloadFailed
from sciproctor.tasks.enso.fields import write_field
from sciproctor.tasks.enso.observed import Observed
from sciproctor.tasks.enso.recipe import CURRENT, PRODUCTS, SST, TEMPERATURE, WIND
from sciproctor.tasks.enso.references import INDICES, OFFICIAL_HASHES
from sciproctor.tasks.enso.task import EnsoTask
from tests.support.enso import stored
from tests.support.noaa import DataServer


@pytest.fixture
def server(twin, fields, cache, monkeypatch):
    with DataServer(twin.source.folder / "grader_obs", dict(fields)) as running:
        for name, address in running.environment.items():
            monkeypatch.setenv(name, address)
        yield running


def observed_task(server):
    """The task on `observed`, where the server's references are the official ones."""
    task = EnsoTask("observed")
    task.source = Observed(Downloader(first_wait_s=0))
    task.source.official_hashes = {name: sha256_file(server.references / name) for name in OFFICIAL_HASHES}
    return task


def hold(task, fields, products):
    task.source.provide_references()
    for product in products:
        write_field(task.source.folder / product.file, fields[product])


def year_of(field, year):
    return field.values[field.time.astype("datetime64[Y]") == np.datetime64(str(year))]


def test_grading_fetches_only_the_references_and_only_once(server, references, capsys):
    source = observed_task(server).source
    assert source.state() == "not fetched"
    assert np.array_equal(source.references.indices, references.indices)
    assert source.describe().comparable
    assert observed_task(server).grader().dataset == source.describe()
    assert sorted(server.requests) == sorted(f"/references/{name}?" for name in OFFICIAL_HASHES)
    assert source.state() == "fields not fetched"
    assert capsys.readouterr() == ("", "Fetching references…\n")


def test_references_that_are_not_the_official_ones_are_refused(server):
    with pytest.raises(InputError, match=r"indices_truth\.nc is not the official file"):
        EnsoTask("observed").grader()
    assert not list((Observed().folder / "grader_obs").iterdir())


def test_fetch_mends_a_damaged_reference(server):
    source = observed_task(server).source
    source.provide_references()
    (source.folder / "grader_obs" / INDICES).write_bytes(b"torn")
    source.fetch(references_only=True)
    assert source.describe().comparable
    assert server.requests[len(OFFICIAL_HASHES) :] == [f"/references/{INDICES}?"]


def test_references_only_gives_stand_ins_from_then_on(server):
    dataset = observed_task(server).fetch(references_only=True)
    assert not dataset.comparable
    assert dataset.notes == ["These fields are generated stand-ins: sst, pottmp, ucur, uwnd."]
    assert observed_task(server).exam(Condition()).dataset == dataset
    assert not any(request.startswith("/dap") for request in server.requests)
    assert EnsoTask.datasets()[0].state == "references only"
    server.refuse = lambda path: 404
    with pytest.raises(InputError, match=r"lacks ersst_sst\.nc, .*answered 404.*--references-only"):
        observed_task(server).fetch()


def test_offline_the_error_says_what_is_missing_and_offers_the_twin(cache, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SCIPROCTOR_REFERENCES_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(InputError, match=r"lacks the graders' references: cannot reach .*--data twin"):
            EnsoTask("observed").exam(Condition())


@pytest.mark.parametrize("product", PRODUCTS, ids=lambda product: product.variable)
def test_a_year_is_one_request_for_the_box(server, fields, product):
    piece = Downloader().year(product, 1984)
    assert np.array_equal(piece.values, year_of(fields[product], 1984), equal_nan=True)
    assert len(server.reads(product.variable)) == 1


def zero_all(values):
    values[:] = 0


def zero_tail(values):
    values[-1, -1, 2:] = 0


def flatten_one_map(values):
    values[3] = 1.5


@pytest.mark.parametrize(
    ("product", "damage"),
    [
        (TEMPERATURE, zero_tail),
        (CURRENT, zero_all),
        (CURRENT, zero_tail),
        (WIND, zero_tail),
        (WIND, flatten_one_map),
    ],
)
def test_a_piece_with_silent_zeros_is_fetched_again(server, fields, product, damage):
    replies = itertools.count()
    server.spoil = lambda _, year, values: damage(values) if next(replies) < 2 else None
    piece = Downloader(first_wait_s=0).year(product, 1997)
    assert np.array_equal(piece.values, year_of(fields[product], 1997), equal_nan=True)
    assert len(server.reads(product.variable)) == 3


@pytest.mark.slow
def test_a_piece_that_stays_bad_is_given_up(server):
    server.spoil = lambda _, year, values: zero_all(values)
    with pytest.raises(DownloadFailed, match="sent zeros"):
        Downloader(first_wait_s=0).year(WIND, 1997)
    assert len(server.reads("uwnd")) == ATTEMPTS


@pytest.mark.parametrize("suffix", [".dds", ".dods"])
def test_a_server_error_is_retried(server, fields, suffix):
    failures = [503, 500]
    server.refuse = lambda path: failures.pop() if failures and path.endswith(suffix) else None
    assert np.array_equal(Downloader(first_wait_s=0).year(WIND, 1990).values, year_of(fields[WIND], 1990))
    assert not failures


def test_a_newer_release_under_the_same_name_is_refused(server):
    server.version = "Version 6"
    with pytest.raises(DownloadFailed, match="'Version 6', but the exam is set on NOAA ERSST v5"):
        Downloader().year(SST, 1980)
    assert not server.reads("sst")


@pytest.mark.slow
def test_a_broken_fetch_goes_on_from_where_it_was(server, fields):
    task = observed_task(server)
    hold(task, fields, [SST, TEMPERATURE, WIND])
    server.refuse = lambda path: 503 if "1984" in path else None
    with pytest.raises(InputError, match=r"lacks godas_ucur\.nc: .*ucur\.1984\.nc\.dds answered 503"):
        task.fetch()
    (task.source.folder / "pieces/ucur/1981.nc").write_bytes(b"torn")
    server.refuse, server.requests = lambda path: None, []
    assert observed_task(server).fetch().comparable
    assert [int(read.split(".")[1]) for read in server.reads("ucur")] == [1981, *range(1984, 2015)]
    assert task.source.state() == "ready"


def test_revised_fields_are_kept_but_are_not_comparable(server, fields):
    task = observed_task(server)
    hold(task, fields, PRODUCTS)
    revised = fields[SST].values.copy()
    revised[400, ..., fields[SST].lon > 211] += 0.31
    write_field(task.source.folder / SST.file, type(fields[SST])(**{**vars(fields[SST]), "values": revised}))
    dataset = task.fetch()
    assert not dataset.comparable
    assert "TE 0.3 °C in 2013-05" in dataset.notes[0]
    assert all(name in dataset.notes[0] for name in ("TC", "hW", "u ", "tau"))
    assert (task.source.folder / SST.file).exists()


@pytest.mark.slow
def test_an_exam_fetches_everything_on_first_use(server, fields, exam):
    fetched = observed_task(server).exam(Condition())
    assert fetched.dataset.comparable and not fetched.dataset.notes
    for product in PRODUCTS:
        assert len(server.reads(product.variable)) == 35
        attributes, variables = stored(fetched.data / product.file)
        assert product.title in attributes and "2024" not in attributes
        for name, values in stored(exam.data / product.file)[1].items():
            assert np.array_equal(variables[name], values)
    server.requests.clear()
    assert observed_task(server).exam(Condition()).data == fetched.data
    assert not server.requests
