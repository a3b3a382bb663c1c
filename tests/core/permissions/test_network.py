from ipaddress import ip_address

import pytest

from app.core.permissions.network import Destination, is_this_machine, loopback_ports, why_never


@pytest.mark.parametrize(
    ("url", "pattern", "matches"),
    [
        ("https://Example.com./x", "example.com", True),
        ("https://example.com:8443", "example.com", True),
        ("https://example.com:8443", "example.com:443", False),
        ("https://a.b.example.com", "*.example.com", True),
        ("https://example.com", "*.example.com", False),
        ("https://example.com.evil.test", "example.com", False),
        ("https://example.com@evil.test", "example.com", False),
        ("http://localhost:5432", "127.0.0.1:5432", True),
        ("http://[::1]:5432", "localhost:5432", True),
        ("http://localhost:5433", "127.0.0.1:5432", False),
        ("http://localhost:5432", "localhost", False),
        ("http://127.0.0.1:5432", "*", False),
        ("http://127.0.0.1:5432", "127.0.0.1:*", True),
        ("http://127.0.0.1:5432", "127.*:*", False),
        ("http://example.com:5432", "127.0.0.1:*", False),
    ],
)
def test_a_pattern_allows_its_hosts_and_on_loopback_one_port(url, pattern, matches):
    assert bool(Destination.of(url).matching([pattern])) is matches


@pytest.mark.parametrize(
    "url", ["//host", "http://", "http://a b/", "http://*.test", "//h:99999", "http://[x"]
)
def test_an_address_without_a_plain_host_and_port_is_no_destination(url):
    assert Destination.of(url) is None


def test_only_loopback_entries_with_a_port_are_forwarded():
    assert loopback_ports(["127.0.0.1:5432", "localhost:6379", "localhost", "db.test:1", "[::1]:x"]) == [
        5432,
        6379,
    ]


@pytest.mark.parametrize(
    "address",
    ["169.254.169.254", "::ffff:169.254.0.1", "fe80::1", "fd00:ec2::254", "100.100.100.200", "224.0.0.1"],
)
def test_link_local_and_metadata_addresses_are_never_reached(address):
    assert "no run may reach" in why_never(ip_address(address))


@pytest.mark.parametrize(
    ("address", "is_own"),
    [
        *((each, True) for each in ("127.8.9.1", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1", "192.0.2.7")),
        ("192.0.2.8", False),
    ],
)
def test_this_machine_is_known_by_any_of_its_addresses(address, is_own):
    assert is_this_machine(ip_address(address), {ip_address("192.0.2.7")}) is is_own
    assert why_never(ip_address(address)) is None
