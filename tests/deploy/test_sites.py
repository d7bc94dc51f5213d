from pathlib import Path

import pytest

from gridnet.deploy.deployment import find_site, sites_named
from gridnet.deploy.sites import read_sites, site_of_host
from gridnet.errors import SettingsError

EXAMPLE = Path(__file__).parents[2] / "examples" / "sites.toml"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "sites.toml").write_bytes(text.encode())
        return read_sites(tmp_path / "sites.toml")

    return read


def test_the_example():
    alpha, beta, desktop = read_sites(EXAMPLE).values()
    assert (alpha.host, alpha.workers, alpha.time, alpha.options) == ("alpha", 16, 7200, {"qos": "normal"})
    assert (beta.host, beta.attributes) == ("me@login.beta.example.org", {"gpu": "", "mem": "64"})
    assert (desktop.scheduler, desktop.time) == ("local", 7200)


def test_a_file_as_people_save_it_reads_the_same(read):
    typed = (
        '\ufeff\r\n[ DAS ]\r\n  Workers="4"\r\nScheduler = " Slurm"\r\ntime = "1h 30min"\r\naccount = 12\r\n'
    )
    assert read(typed) == read('[das]\nworkers = 4\nscheduler = "slurm"\ntime = "01:30:00"\naccount = "12"')


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no site"),
        ("[a]\nworker = 2", "did you mean 'workers'"),
        ("[a]\nworkers = -1", ">= 0"),
        ("[a]\ntime = 90", '"90m"'),
        ("[a]\nqueue = 'x\"; rm'", "only letters"),
        ("[a]\nhost = '-oProxyCommand=x'", "is not a site"),
        ("[a]\nscheduler = 'sge'", "choose from"),
        ("[a]\ntcp_ports = 'many'", "20000-20100"),
        ("[a]\nextras = ['all']", "choose from"),
        ("[a]\n[A]", "twice"),
        ("[login.example.org]", "in quotes"),
        ("['a b']", "not a usable name"),
        ("version = 2\n[a]", "version 1"),
        ("[a]\nqueue = debug", "line 2"),
    ],
)
def test_a_mistake_is_named(read, text, cause):
    with pytest.raises(SettingsError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("text", "name", "host"),
    [("DAS", "das", "DAS"), ("me@a.org", "a.org", "me@a.org"), ("me@a:2222", "a_2222", "ssh://me@a:2222")],
)
def test_a_site_is_named_after_its_host(text, name, host):
    site = site_of_host(text)
    assert (site.name, site.host) == (name, host)


def test_a_files_sites_are_known_by_name_afterwards_and_read_afresh(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text("[das]\nqueue = 'short'")
    sites_named([str(file)])
    file.write_text("[das]\nqueue = 'long'")
    assert find_site("DAS").queue == "long"
