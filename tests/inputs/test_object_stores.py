"""`s3://` and `gs://` give what the same files give on disk, or exit 2 with the URL."""

import glob
import gzip
import itertools
import json
import os
import re
import threading
import traceback
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from conftest import CLEAN, process, write
from object_store import KEY_ID, SECRET, bucket, free_port, one_worker_cluster, s3_server  # noqa: F401

from rocpr_cli import InputError, evaluate
from rocpr_cli.engines import dask_engine
from rocpr_cli.inputs.files import filesystems, paths

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("s3_server")
ENDINGS = "csv csv.gz csv.zst csv.bz2 zip jsonl parquet parquet.gz feather npz xlsx"
PRINT = "--print rows,auc,ap"


def predictions(rows, seed=0):
    random = np.random.default_rng(seed)
    label = random.integers(0, 2, rows)
    score = (label * 0.3 + random.random(rows) * 0.7).round(6)
    return pd.DataFrame({"id": np.arange(rows), "label": label, "score": score})


class Proxy(BaseHTTPRequestHandler):
    """Passes requests on to moto, counts the bytes, and lets `server.fault` spoil an answer."""

    def do_GET(self):
        upstream = HTTPConnection("127.0.0.1", self.server.upstream)
        upstream.request(self.command, self.path, headers=dict(self.headers))
        answer = upstream.getresponse()
        self.status, self.body = answer.status, answer.read()
        self.length = answer.getheader("Content-Length")
        self.start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        self.server.fault(self)
        self.server.sent.append(len(self.body))
        self.send_response(self.status)
        for name in ("ETag", "Last-Modified", "Content-Range", "Content-Type"):
            if answer.getheader(name):
                self.send_header(name, answer.getheader(name))
        if self.length is not None:
            self.send_header("Content-Length", str(self.length))
        with suppress(ConnectionError):  # a client may hang up on a refusal
            self.end_headers()
            self.wfile.write(self.body)

    do_HEAD = do_GET

    def refuse(self, code="AccessDenied", message="Access Denied", status=403):
        body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()
        self.status, self.length = status, len(body)
        self.body = b"" if self.command == "HEAD" else body

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(s3_server, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.upstream, server.sent, server.fault = s3_server, [], lambda _: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(filesystems, "_BLOCK_BYTES", 300_000)


def save(frame, name):
    if name.endswith(".zip"):
        with ZipFile(name, "w") as archive:
            archive.writestr("p.csv", frame.to_csv(index=False))
    elif name.endswith(".npz"):
        np.savez(name, label=frame.label, score=frame.score)
    elif name.endswith(".jsonl"):
        frame.to_json(name, orient="records", lines=True)
    elif name.endswith(".xlsx"):
        frame[:500].to_excel(name, index=False)
    elif name.endswith(".parquet.gz"):
        write(gzip.compress(frame.to_parquet()), name)
    elif name.endswith((".parquet", ".feather")):
        getattr(frame, f"to_{name.rpartition('.')[2]}")(name)
    else:
        frame.to_csv(name, index=False)
    return name


@pytest.mark.parametrize("ending", ENDINGS.split())
def test_each_format_gives_the_local_result(rocpr, bucket, small_blocks, ending):
    name = save(predictions(60_000), f"p.{ending}")
    assert rocpr(bucket.upload(name), PRINT).rows == rocpr(name, PRINT).rows


@pytest.mark.parametrize("key", ["a b+c%20#é&.csv", "run[1].csv", "who@where.csv", "why?.csv"])
def test_a_key_is_taken_as_typed(rocpr, bucket, key):
    url = bucket.put(CLEAN, f"odd/{key}")
    for argument in (url, f"{bucket.url}/odd"):
        assert rocpr([argument], "--print file,rows").rows == [[url, 12]]


@pytest.mark.parametrize(
    "flags",
    [
        "{}out --pool --by site",
        "{}out/ --pool",
        "{}out",
        "{}out/*/part-?.csv --pool",
        "{}out/**/*.csv",
        "{}o*/site=a/*",
        "{}out/*/part-2.csv",
        "{}scores.csv --truth {}labels.csv --id id",
        "{}scores.csv --truth {}out/site=a -l label -s score",
        "{}new.csv --baseline {}old.csv",
        "{}new.csv --baseline {}report.json",
        "{}new.csv --tune-on {}out --at youden",
        "--positive-scores {}high.txt --negative-scores {}low.txt",
    ],
)
def test_a_url_serves_wherever_a_path_does(rocpr, bucket, flags):
    frame = predictions(90)
    for number, start in ((1, 0), (2, 30), (10, 60)):  # only this order pairs with scores.csv
        write(frame[start : start + 30], f"d/out/site=a/part-{number}.csv")
    write(predictions(40, 1), "d/out/site=b%20c/part-1.csv")
    for name in ("_SUCCESS", "README.md", ".hidden.csv", "_temporary/0/part-1.csv"):
        write("not data", f"d/out/{name}")
    write(frame[["id", "score"]], "d/scores.csv")
    write(frame[["id", "label"]][::-1], "d/labels.csv")
    write(frame, "d/new.csv")
    write(frame.assign(score=frame.score.round(1)), "d/old.csv")
    write("0.9\n0.4\n0.7\n", "d/high.txt")
    write("0.1\n0.5\n", "d/low.txt")
    rocpr("d/old.csv -o d/report.json")
    url = bucket.upload("d")
    local, remote = (rocpr(flags.replace("{}", f"{root}/"), "-f json") for root in ("d", url))
    assert local.status == 0, local.err
    assert remote.out.replace(url, "d") == local.out


def test_the_library_and_a_config_file_take_urls(bucket):
    frame = predictions(50)
    truth = bucket.put(frame[["id", "label"]], "labels.csv")
    config = write(f'truth = "{truth}"\nid = "id"', "settings/rocpr.toml")
    report = evaluate(bucket.put(frame[["id", "score"]], "scores.csv"), config=config)
    assert report["auc"] == evaluate(frame)["auc"]


def test_a_listing_of_several_pages_loses_no_shard(rocpr, bucket, proxy):
    for number in range(1001):  # these fill the first page
        bucket.put("", f"out/.{number}.crc")
    for number in range(3):
        bucket.put(CLEAN, f"out/part-{number}.csv")
    for argument in ("out", "out/*.csv"):
        assert rocpr(f"{bucket.url}/{argument} --pool --print rows").rows == [[36]]
    bucket.put(CLEAN, "out/-first.csv")
    proxy.fault = lambda answer: "continuation-token" in answer.path and answer.refuse()
    for argument in ("out", "out/*.csv"):
        assert rocpr(f"{bucket.url}/{argument} --pool").refused(f"{bucket.url}/out", "denied")


def test_folder_markers_and_doubled_slashes_lose_no_shard(rocpr, bucket):
    for key in ("out/", "out/a/", "out/b"):
        bucket.put("", key)
    for key in ("out/a/1.csv", "out/b/2.csv"):
        bucket.put(CLEAN, key)
    assert rocpr(f"{bucket.url}/out --pool --print rows").rows == [[24]]
    assert rocpr(f"{bucket.url} --pool --print rows").rows == [[24]]
    bucket.put(CLEAN, "out//3.csv")
    for argument in ("out", "out/**/*.csv"):
        assert rocpr(f"{bucket.url}/{argument} --pool").refused(f"{bucket.url}/out")


def test_only_the_needed_columns_of_parquet_are_fetched(rocpr, bucket, proxy):
    random = np.random.default_rng(0)
    frame = predictions(100_000).assign(**{f"x{n}": random.random(100_000) for n in range(12)})
    frame.to_parquet("wide.parquet", row_group_size=10_000)
    assert rocpr(bucket.upload("wide.parquet"), PRINT).rows == rocpr("wide.parquet", PRINT).rows
    assert sum(proxy.sent) < os.path.getsize("wide.parquet") / 3


def test_text_is_fetched_once_in_few_requests(rocpr, bucket, proxy):
    size = os.path.getsize(save(predictions(600_000), "long.csv"))
    assert rocpr(bucket.upload("long.csv"), "--print rows").rows == [[600_000]]
    assert sum(proxy.sent) < 1.1 * size and len(proxy.sent) < 12


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("{}/absent.csv", "no such bucket or key"),
        ("{}/absent/", "no such bucket or key"),
        ("{}/absent/*.csv", "matches no files"),
        ("s3://no-such-bucket/a.csv", "no such bucket or key"),
        ("s3://no-such-bucket/*.csv", "matches no files"),
        ("s3://buck*/a.csv", "name of a bucket"),
        ("s3://", "name of a bucket"),
        ("{}", "no data files"),
    ],
)
def test_what_is_missing_is_named(rocpr, bucket, clean, url, cause):
    url = url.format(bucket.url)
    assert rocpr(url).refused(url, cause)
    assert rocpr(clean, "--baseline", url).refused(url, cause)


def test_a_missing_key_spares_the_rest_of_a_batch(rocpr, bucket):
    ran = rocpr(bucket.put(CLEAN, "a.csv"), f"{bucket.url}/b.csv -f json")
    assert (ran.status, len(ran.json["results"]), len(ran.json["errors"])) == (2, 1, 1)


def test_a_refusal_and_a_dead_server_are_named(rocpr, bucket, proxy, monkeypatch):
    url = bucket.put(CLEAN, "out/a.csv")
    proxy.fault = Proxy.refuse
    for argument in (url, f"{bucket.url}/out", f"{bucket.url}/out/*.csv"):
        assert rocpr(argument).refused(argument, "access denied")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    assert rocpr(url).refused(url, "request failed")


def test_a_key_can_be_read_without_the_right_to_list(rocpr, bucket, proxy):
    url = bucket.put(predictions(30).to_parquet(), "team/a.parquet")
    proxy.fault = lambda answer: not answer.path.endswith("a.parquet") and answer.refuse()
    assert rocpr(url, "--print rows").rows == [[30]]


def cut_off(answer):
    answer.body = answer.body[:-1000]


def one_byte_short(answer):
    answer.body = answer.body[:-1]
    answer.length = len(answer.body)


def cut_off_with_no_length(answer):
    answer.body, answer.length = answer.body[:-1000], None


@pytest.mark.parametrize("name", ["p.csv", "p.csv.gz", "p.parquet", "p.feather", "p.npz"])
@pytest.mark.parametrize("spoil", [cut_off, one_byte_short, cut_off_with_no_length, Proxy.refuse])
def test_a_fault_in_mid_file_gives_no_result(rocpr, bucket, proxy, small_blocks, name, spoil):
    url = bucket.upload(save(predictions(80_000), name))
    proxy.fault = lambda answer: answer.start > 0 and spoil(answer)
    ran = rocpr(url, PRINT)
    assert ran.refused(url) and re.search("request failed|part of the data|denied", ran.err)


def test_data_that_ends_in_the_marks_is_not_taken_for_a_short_answer(bucket):
    for last in (b"\xf5", b"\xfb"):
        with filesystems.OBJECT_STORE.open(bucket.put(b"data" + last, "bytes")) as stream:
            assert stream.read() == b"data" + last


@pytest.mark.parametrize("change", ["same size", "shorter", "deleted"])
def test_an_object_that_is_replaced_while_it_is_read(rocpr, bucket, proxy, small_blocks, change):
    content = predictions(80_000).to_csv(index=False)
    url = bucket.put(content, "p.csv")

    def replace(answer):
        if answer.start > 0 and change == "deleted":
            bucket.client.delete_object(Bucket=bucket.name, Key="p.csv")
        elif answer.start > 0:
            flipped = content.replace(",1,", ",0,", 9)
            bucket.put(flipped if change == "same size" else content[:700_000], "p.csv")

    proxy.fault = replace
    assert rocpr(url, PRINT).refused(url, "changed while it was read")


def test_a_second_run_sees_a_new_object(bucket):
    assert evaluate(bucket.put("label,score\n1,.9\n0,.1\n", "p.csv"))["auc"] == 1
    assert evaluate(bucket.put("label,score\n1,.1\n0,.9\n", "p.csv"))["auc"] == 0


def test_the_same_object_twice_is_refused(rocpr, bucket):
    url, copy = bucket.put(CLEAN, "out/a.csv"), bucket.put(CLEAN, "copy.csv")
    assert rocpr(url, "--baseline", url.replace("s3:", "S3:")).refused("this very file")
    assert rocpr(url, f"--tune-on {bucket.url}/out/ --at youden").refused("this very file")
    assert rocpr(f"--positive-scores {url} --negative-scores {url}").refused("this very file")
    assert rocpr(url, f"{bucket.url}/out --pool").refused("same file")
    assert rocpr(url, "--baseline", copy).status == 0


@pytest.mark.parametrize("flag", ["-o", "--curve", "--mistakes", "--plot"])
def test_outputs_stay_local(rocpr, bucket, clean, flag):
    assert rocpr(clean, flag, f"{bucket.url}/out.csv").refused("cannot write to the URL")
    assert not Path("s3:").exists()


@pytest.mark.parametrize(
    "url",
    [
        "s3://AKIATYPED:hunter/2+x@bucket/a.csv",
        "s3://AKIATYPED:hunter2@bucket/*.csv",
        "s3://bucket/a.csv?X-Amz-Credential=AKIATYPED&X-Amz-Signature=hunter2",
        "https://AKIATYPED:hunter2@127.0.0.1/a.csv",
        "https://127.0.0.1/a.csv?token=hunter2",
    ],
)
def test_credentials_in_a_url_are_refused_and_never_shown(rocpr, clean, url):
    write(f'baseline = "{url}"', "rocpr.toml")
    for flags in (
        "{}",
        "{} clean.csv",
        "{} --pool",
        "{} --demo",
        "clean.csv --truth {}",
        "clean.csv --baseline {}",
        "clean.csv --baseline {} --baseline clean.csv",
        "clean.csv --tune-on {} --at youden",
        "--positive-scores {} --negative-scores clean.csv",
        "clean.csv --curve {}",
        "clean.csv --config {}",
        "clean.csv --config rocpr.toml",
    ):
        ran = rocpr(flags.format(url), "-o r.json -o r.xml -o r.html")
        shown = ran.out + ran.err + "".join(map(Path.read_text, Path().glob("r.*")))
        assert ran.status == 2 and "AKIATYPED" not in shown and "hunter" not in shown, flags
    with pytest.raises(InputError) as caught:
        evaluate(url)
    assert "hunter" not in "".join(traceback.format_exception(caught.value))


def test_credentials_that_a_server_echoes_are_not_shown(rocpr, bucket, proxy):
    url = bucket.put(predictions(100), "a.csv")
    echo = f"{KEY_ID} and {SECRET} are malformed"
    proxy.fault = lambda answer: answer.command == "GET" and answer.refuse("Odd", echo, 400)
    ran = rocpr(url, "-o r.json")
    assert ran.refused(url, "*** and *** are malformed")
    assert KEY_ID not in Path("r.json").read_text()


def test_dask_workers_fetch_for_themselves(bucket, monkeypatch):
    monkeypatch.setattr(dask_engine, "SMALLEST_PARTITION", 1)
    frame = predictions(30_000)
    bucket.put(frame[:20_000], "out/0.csv")
    bucket.put(frame[20_000:].to_parquet(row_group_size=3000), "out/1.parquet")
    scores = bucket.put(frame[["id", "score"]], "scores.csv")
    with one_worker_cluster() as cluster:
        on_dask = {"scheduler": cluster.scheduler_address}
        expected = pytest.approx(evaluate(frame)["auc"], abs=1e-12)
        assert evaluate(f"{bucket.url}/out", pool=True, **on_dask)["auc"] == expected
        joined = evaluate(scores, truth=f"{bucket.url}/out", id="id", label="label", **on_dask)
        assert joined["auc"] == expected
        batch = evaluate([f"{bucket.url}/out", f"{bucket.url}/absent.csv"], **on_dask)
        assert [result["rows"] for result in batch.results] == [20_000, 10_000]
        assert "absent.csv" in json.dumps(batch.errors)


def test_a_batch_is_spread_over_processes(bucket):
    for number in range(100):
        bucket.put(CLEAN, f"runs/{number}.csv")
    ran = process(f"{bucket.url}/runs", "--print", "rows", "--jobs", 2)
    assert (ran.rows, ran.err) == ([[12]] * 100, "")


class GoogleStorage(BaseHTTPRequestHandler):
    """As much of Google's JSON API as Arrow reads with, for the bucket `b`, and a token service."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer({"access_token": "dummy", "expires_in": 3600, "token_type": "Bearer"})

    def do_GET(self):
        url = urlsplit(self.path)
        query, objects = dict(parse_qsl(url.query)), self.server.objects
        key = unquote(url.path.partition("/b/b/o/")[2])
        if url.path.endswith("/b/b"):
            self.answer({"name": "b"})
        elif url.path.endswith("/b/b/o"):
            prefix = query.get("prefix", "")
            names = [name for name in sorted(objects) if name.startswith(prefix)]
            nested = [name for name in names if "delimiter" in query and "/" in name[len(prefix) :]]
            folders = {name[: name.index("/", len(prefix)) + 1] for name in nested}
            items = [self.describe(name) for name in names if name not in nested]
            self.answer({"items": items, "prefixes": sorted(folders)})
        elif key not in objects:
            self.answer({"error": {"code": 404, "message": "No such object"}}, 404)
        elif query.get("alt") == "media":
            start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
            self.answer(objects[key][start : self.server.last_byte])
        else:
            self.answer(self.describe(key))

    def describe(self, key):
        size = len(self.server.objects[key])
        return {"bucket": "b", "name": key, "size": str(size), "generation": "1"}

    def answer(self, body, status=200):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_google_storage(monkeypatch):
    frame = predictions(60_000)
    with ThreadingHTTPServer(("127.0.0.1", 0), GoogleStorage) as server:
        server.last_byte = None
        server.objects = {
            "out/day=1/a.csv": frame[:30_000].to_csv(index=False).encode(),
            "out/a.parquet": frame[30_000:].to_parquet(),
            "out/_SUCCESS": b"",
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        user = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "dummy")
        user |= {"type": "authorized_user", "token_uri": f"{address}/token"}
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(write(json.dumps(user), "u.json")))
        monkeypatch.setenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", address)
        for url in ("gs://b/out", "gs://b/out/**/a.*"):
            assert process(url, "--pool", "--print", "auc").rows == [[evaluate(frame)["auc"]]]
        assert process("gs://b/absent.csv").refused("gs://b/absent.csv", "no such")
        server.last_byte = 400_000
        assert process("gs://b/out", "--pool").refused("gs://b/out/a.parquet", "part of the data")
        server.shutdown()


@pytest.mark.skipif(os.name != "posix", reason="it makes links")
def test_patterns_match_what_the_standard_library_matches():
    names = "a.csv .h.csv d/a.csv d/.h/a.csv d/e/b.csv d/e/[a].csv d2/a.csv d2/e"
    for name in names.split():
        write("", name)
    os.symlink("d/e", "link")
    os.symlink("nowhere", "broken")
    os.symlink("loop", "loop")
    pieces = ["*", "**", "d", "d?", "e", ".*", "[ab].csv", "a.csv", "..", ""]
    for parts in itertools.product(["d", ".", os.getcwd(), "*", "**"], pieces, pieces):
        for pattern in (parts[0], "/".join(parts[:2]), "/".join(parts)):
            if ".." not in parts or "d" in parts[:1]:
                matches = {path: is_folder for path, is_folder in paths._glob(pattern) if path}
                expected = filter(os.path.lexists, glob.glob(pattern, recursive=True))
                if glob.has_magic(pattern):
                    assert matches == {path: os.path.isdir(path) for path in expected}, pattern
