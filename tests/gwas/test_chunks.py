import os
import socket
from functools import partial

import pytest

from huberfit._parallel import dask_client
from huberfit._parallel.chunks import open_checkpoint_directory, run_chunks

SQUARE = partial(pow, exp=2)


def test_results_keep_their_order_on_threads_and_on_a_cluster(dask_client):
    expected, received = [n * n for n in range(30)], []
    assert run_chunks(SQUARE, range(30), n_jobs=3) == expected
    assert run_chunks(SQUARE, range(30), client=dask_client, sink=received.append) == []
    assert received == expected


def test_worker_error_propagates_to_caller(dask_client):
    with pytest.raises(ValueError, match="invalid literal"):
        run_chunks(int, ["1", "x"], client=dask_client)


def test_only_complete_chunks_of_the_same_run_are_resumed(tmp_path):
    sources = [tmp_path / name for name in "abc"]
    for source in sources[:2]:
        source.write_text("1")
    with pytest.raises(FileNotFoundError), open_checkpoint_directory(tmp_path / "out") as directory:
        run_chunks(os.path.getsize, sources, resume=directory)
    next(directory.glob("*-1.chunk")).write_bytes(b"")  # as after a power cut
    for source in sources:
        source.write_text("22")

    with open_checkpoint_directory(tmp_path / "out") as directory:
        assert run_chunks(os.path.getsize, sources[::-1], resume=directory) == [2, 2, 2]
        with pytest.warns(UserWarning, match="2 of 3 chunks"):
            assert run_chunks(os.path.getsize, sources, resume=directory) == [1, 2, 2]
    assert not directory.exists()


def test_runs_may_share_an_output_prefix(tmp_path):
    with open_checkpoint_directory(tmp_path / "out") as directory:
        with open_checkpoint_directory(tmp_path / "out") as second_directory:
            run_chunks(SQUARE, [1], resume=second_directory)
        assert run_chunks(SQUARE, [2, 3], resume=directory) == [4, 9]
    assert not directory.exists()


def test_unreachable_scheduler_raises_connection_error(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(dask_client, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:  # bound, so that nothing else takes the port, but not listening
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with (
            pytest.raises(ConnectionError, match="cannot connect"),
            dask_client.connect_client(address),
        ):
            pass
