from ipaddress import ip_network

import pytest

from gridnet.address import Endpoint, Method, SshAddress
from gridnet.errors import SettingsError
from gridnet.settings import RouterPolicy, Settings, Timeouts, load_settings

# As the first release documented it. Every later one must read it the same way.
STORED = """\
routers = ["hub.example.org", "[2001:db8::7]:443", "ssh://me@frontend:2222/4000"]
discover = true
methods = ["relay", "direct"]
tcp_ports = "20000-20100"
site = "campus"
prefer_networks = ["ib*", "10.1.0.0/16"]
forbid_networks = ["172.17.0.0/16"]
accept_networks = ["192.0.2.0/24"]
outside_address = "192.0.2.7:4000"

[timeouts]
connect = 12.5

[router]
relay = false
max_megabytes_per_second = 100
"""


@pytest.fixture
def config(home, monkeypatch):
    monkeypatch.delenv("GRIDNET_FORBID_NETWORKS")
    return home / "config.toml"


@pytest.mark.parametrize(
    "saved",
    [STORED, "\ufeff" + STORED.replace("\n", "\r\n"), STORED.replace("site", "  Site").replace("rel", "REL")],
    ids=["clean", "Windows", "letter case"],
)
def test_a_stored_file_is_read(home, config, saved):
    config.write_bytes(saved.encode())
    assert load_settings() == Settings(
        home,
        routers=(
            Endpoint("hub.example.org", 17878),
            Endpoint("2001:db8::7", 443),
            SshAddress("ssh://me@frontend:2222", 4000),
        ),
        discover=True,
        methods=(Method.DIRECT, Method.RELAY),
        tcp_ports=range(20000, 20101),
        site="campus",
        prefer_networks=("ib*", ip_network("10.1.0.0/16")),
        forbid_networks=(ip_network("172.17.0.0/16"),),
        accept_networks=(ip_network("192.0.2.0/24"),),
        outside_address=Endpoint("192.0.2.7", 4000),
        timeouts=Timeouts(connect=12.5),
        router=RouterPolicy(relay=False, max_megabytes_per_second=100),
    )


def test_an_argument_wins_over_the_environment_and_that_over_the_file(config, monkeypatch):
    config.write_text('site = "file"\n')
    monkeypatch.setenv("GRIDNET_SITE", " ")
    assert load_settings().site == "file"
    monkeypatch.setenv("GRIDNET_SITE", "environment")
    assert load_settings(site=None).site == "environment"
    assert load_settings(site="argument").site == "argument"


@pytest.mark.parametrize("ports", ["20000-20100", " 20000 - 20100 ", (20000, 20100), range(20000, 20101)])
def test_ways_to_give_ports(ports):
    assert load_settings(tcp_ports=ports).tcp_ports == range(20000, 20101)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nsite = campus\n", "line 2"),
        ('router_s = ["hub"]', "did you mean 'routers'"),
        ('tcp_ports = "20100-20000"', "tcp_ports in .*like 20000-20100"),
        ('routers = ["http://hub"]', "routers in .*HOST:PORT or ssh://"),
        ('routers = ["ssh://-oProxyCommand=x"]', "routers in .*not a router's address"),
        ('methods = ["udp"]', "choose from direct, reverse, splice, relay"),
        ("[timeouts]\nconnect = -1", "timeouts in .*connect"),
        ("[router]\nmax_node = 1", "router in .*max_node"),
        ('[router]\nsite = "campus"', "router in .*site"),
        ('site = "a"\nSITE = "b"', "given twice"),
        ('forbid_networks = ["10.0.0.300/8"]', "forbid_networks in .*10.0.0.300"),
    ],
)
def test_mistakes_are_named(config, text, message):
    config.write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_settings()


def test_a_mistake_in_the_environment_names_the_variable(monkeypatch):
    monkeypatch.setenv("GRIDNET_ROUTERS", "hub:http")
    with pytest.raises(SettingsError, match="GRIDNET_ROUTERS: 'http' is not a port"):
        load_settings()
