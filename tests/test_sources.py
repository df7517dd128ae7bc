import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from types import SimpleNamespace
from urllib.parse import unquote

import pandas as pd
import pytest

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.sources import embedded, pins, transport, vehicles
from outsample.data_contracts.sources.folders import cache_folder

SOURCES = [source for source in vars(pins).values() if isinstance(source, pins.Source)]
MADE_UP_EC = {year: year - 1900.5 for year in range(1990, 2000)}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """An empty cache, no data folder, and a mirror on a port where nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OUTSAMPLE_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("OUTSAMPLE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        monkeypatch.delenv("OUTSAMPLE_DATA", raising=False)
        yield


@pytest.fixture
def mirror(data_folder, offline, monkeypatch):
    """A loopback server laid out like GitHub. `files` can be edited; `asked` lists requests.

    The next requests get the statuses in `failures`, if there are any.
    """
    names = {f"/{s.repository}/{s.commit}/{s.path}": s.name for s in SOURCES}
    files = {name: next(data_folder.rglob(name)).read_bytes() for name in names.values()}
    asked, failures = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(names[unquote(self.path)])
            status = 200 if asked[-1] in files else 404
            self.send_response(failures.pop(0) if failures else status)
            self.end_headers()
            self.wfile.write(files.get(asked[-1], b""))

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OUTSAMPLE_MIRROR", f"http://127.0.0.1:{server.server_port}")
        yield SimpleNamespace(files=files, asked=asked, failures=failures)
        server.shutdown()


@pytest.fixture
def local(data_folder, offline, monkeypatch):
    monkeypatch.setenv("OUTSAMPLE_DATA", str(data_folder))


def china_as_published(folder):
    early = pd.read_csv(folder / "china_transport_co2.csv", index_col="year")["ec"].loc[:1999]
    return transport.china(early.to_dict())


TIDY = {
    "china_transport_co2.csv": china_as_published,
    "world_transport_co2.csv": lambda folder: transport.world(),
    "us_transport_co2_monthly.csv": lambda folder: transport.us(),
}


@pytest.mark.parametrize("name", TIDY)
def test_assembled_table_equals_the_tidy_one_and_is_cached(name, mirror, data_folder, capsys):
    expected = pd.read_csv(data_folder / name)
    pd.testing.assert_frame_equal(TIDY[name](data_folder), expected, check_exact=True)
    output = capsys.readouterr()
    assert "Licence" in output.err
    assert output.out == ""

    mirror.asked.clear()
    pd.testing.assert_frame_equal(TIDY[name](data_folder), expected, check_exact=True)
    assert mirror.asked == []
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("name", TIDY)
def test_tidy_file_in_the_data_folder_needs_no_download(name, local, data_folder, capsys):
    expected = pd.read_csv(data_folder / name)
    pd.testing.assert_frame_equal(TIDY[name](data_folder), expected, check_exact=True)
    assert capsys.readouterr().err == ""


def test_source_files_in_the_data_folder_need_no_download(data_folder, monkeypatch):
    monkeypatch.setenv("OUTSAMPLE_DATA", str(data_folder / "sources"))
    expected = pd.read_csv(data_folder / "us_transport_co2_monthly.csv")
    pd.testing.assert_frame_equal(transport.us(), expected)


def test_early_ec_comes_from_the_config(local):
    table = transport.china(MADE_UP_EC)
    assert table["ec"][:10].tolist() == list(MADE_UP_EC.values())
    with pytest.raises(InputError, match="each year from 1990 to 1999"):
        transport.china({1990: 95.0})


def test_changed_tidy_file_is_used_with_a_notice(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OUTSAMPLE_DATA", str(tmp_path))
    path = tmp_path / "us_transport_co2_monthly.csv"
    path.write_text("month,co2\n2000-01,1.5\n")
    assert transport.us()["co2"].tolist() == [1.5]
    assert "differs from the pinned data" in capsys.readouterr().err
    path.write_text("date,value\n2000-01,1.5\n")
    with pytest.raises(InputError, match="columns month and co2"):
        transport.us()


def test_a_download_is_tried_again_after_a_passing_failure(mirror, data_folder):
    mirror.failures += [503, 500]
    expected = pd.read_csv(data_folder / "us_transport_co2_monthly.csv")
    pd.testing.assert_frame_equal(transport.us(), expected)
    assert mirror.asked == ["eia_transport.xlsx"] * 3


def test_corrupt_download_is_refused_and_not_kept(mirror):
    mirror.files["eia_transport.xlsx"] += b"x"
    with pytest.raises(InputError, match=r"eia_transport.xlsx was refused.*checksum"):
        transport.us()
    assert not [path for path in cache_folder().rglob("*") if path.is_file()]


def test_sources_without_a_checksum_are_checked_through_the_table(mirror):
    good = mirror.files["china_panel.csv"]
    panel = pd.read_csv(BytesIO(good))
    panel["urbanization_rate"] += 0.01
    for bad in (panel.to_csv(index=False).encode(), b"<html>Sign in</html>"):
        mirror.files["china_panel.csv"] = bad
        with pytest.raises(InputError, match=r"china_panel\.csv"):
            transport.china(MADE_UP_EC)
    mirror.files["china_panel.csv"] = good.replace(b"\n", b"\r\n")
    assert len(transport.china(MADE_UP_EC)) == 35
    assert mirror.asked.count("edgar_co2.xlsx") == 1


def test_damaged_cache_is_rebuilt(mirror):
    expected = transport.us()
    for path in cache_folder().rglob("*.*"):
        path.write_bytes(path.read_bytes()[:100])
    pd.testing.assert_frame_equal(transport.us(), expected)


def test_file_gone_from_the_server_is_named(mirror):
    del mirror.files[pins.VEHICLES_2025.name]
    with pytest.raises(InputError, match=r"my2025.*could not be downloaded") as error:
        vehicles.all_years()
    assert "my1995" not in str(error.value)


@pytest.mark.parametrize(
    ("load", "names"),
    [
        (transport.us, ["eia_transport.xlsx", "us_transport_co2_monthly.csv"]),
        (transport.world, ["edgar_co2.xlsx", "owid_fossil.csv", "world_transport_co2.csv"]),
        (vehicles.year_2023, ["Fuel Consumption Ratings 2023.csv"]),
        (transport.carbon_daily, ["carbon_monitor_daily.csv", "iso3", "carbonmonitor.org"]),
    ],
)
def test_offline_error_says_which_file_to_put_where(load, names, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="set OUTSAMPLE_DATA"):
        load()
    monkeypatch.setenv("OUTSAMPLE_DATA", str(tmp_path))
    with pytest.raises(InputError) as error:
        load()
    assert all(name in str(error.value) for name in [*names, f"in {tmp_path} (OUTSAMPLE_DATA)"])


def test_carbon_daily_is_the_local_file(local, data_folder):
    expected = pd.read_csv(data_folder / "carbon_monitor_daily.csv")
    pd.testing.assert_frame_equal(transport.carbon_daily(), expected)


def test_2023_file_has_833_vehicles_above_its_legend(mirror):
    table = vehicles.year_2023()
    assert table.shape == (833, 15)
    assert table.notna().all(axis=None)
    assert table["co2"].mean() == pytest.approx(257.47, abs=0.005)
    assert table["fuel"].value_counts().to_dict() == {"Z": 408, "X": 390, "D": 20, "E": 15}
    assert len(pd.read_csv(vehicles.raw_2023_path(), encoding="cp1252")) == 856


def test_all_years_stack_with_their_accents_and_missing_ratings(mirror):
    table = vehicles.all_years()
    assert len(table) == 28_560
    assert table["year"].value_counts()[[1995, 2023, 2025]].tolist() == [839, 917, 649]
    assert table["co2_rating"].isna().equals(table["year"] < 2016)
    assert set(table["model"].str.findall(r"[^ -~]").explode().dropna()) <= set("éá")


def test_fleet_is_the_mean_of_each_class_and_year(local):
    table, fleet = vehicles.all_years(), vehicles.fleet().set_index(["vehicle_class", "year"])
    compact = table.query("vehicle_class == 'Compact' and year == 2010")["co2"]
    assert fleet.loc[("Compact", 2010), "co2"] == pytest.approx(sum(compact) / len(compact))
    assert fleet["models"].sum() == 28_560


def test_embedded_tables_equal_statsmodels_own():
    from statsmodels.datasets import co2, macrodata

    monthly = co2.load_pandas().data["co2"].resample("MS").mean().dropna()
    table = embedded.mauna_loa()
    assert table["month"].tolist() == monthly.index.tolist()
    assert table["co2"].tolist() == pytest.approx(monthly.tolist())

    macro = embedded.us_macro()
    assert macro.pop("quarter").tolist() == list(pd.date_range("1959", "2009-07", freq="QS"))
    pd.testing.assert_frame_equal(macro, macrodata.load_pandas().data.iloc[:, 2:])


def test_cache_folder_and_embedded_data_import_nothing_heavy():
    code = (
        "import sys; from outsample.data_contracts.sources.folders import cache_folder;"
        "print(cache_folder(), 'pandas' in sys.modules);"
        "from outsample.data_contracts.sources.embedded import mauna_loa; mauna_loa();"
        "print('statsmodels' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.splitlines() == [f"{os.environ['OUTSAMPLE_CACHE']} False", "False"]
