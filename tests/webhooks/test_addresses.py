import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netctl.webhooks.addresses import earlier_overlaps, parse_address, parse_cidr


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("0.0.0.0", 4),
        ("::", 6),
        ("::ffff:10.0.0.1", 6),
        ("fe80::1%a%b/c d", 6),
        ("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255", 6),
        *[
            (text, None)
            for text in (
                *(
                    "",
                    "10.0.0",
                    "10.0.0.01",
                    "10.0.0.1\n",
                    " 10.0.0.1",
                    "10.0.0.\u0661",
                    "167772161",
                ),
                *("10.0.0.1%eth0", "10.0.0.1%a:b", "10.0.0.1/32", "fe80::1%", "[::1]", "%eth0"),
            )
        ],
    ],
)
def test_addresses(text, version):
    assert getattr(parse_address(text), "version", None) == version


@pytest.mark.parametrize(
    "text",
    [
        *("10.0.0.0", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/+8", "10.0.0.0/8\n", "10.0.0.0/\u0668"),
        *("10.0.0.0/255.0.0.0", "10.0.0.0/0.0.0.255", "fe80::%a/64", "::/129"),
        *("::ffff:10.0.0.0/104", "::ffff:a00:0/104", "::ffff:0.0.0.0/96"),
    ],
)
def test_what_is_no_cidr(text):
    assert parse_cidr(text) is None


@given(st.ip_addresses(), st.integers(0, 128))
def test_a_cidr_stands_for_its_network(address, length):
    length = min(length, address.max_prefixlen)
    network = ipaddress.ip_network((address, length), strict=False)
    expected = (network.version, int(network[0]), int(network[-1]), address == network[0])
    mapped = getattr(address, "ipv4_mapped", None) is not None
    assert parse_cidr(f"{address}/{length}") == (None if mapped else expected)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 15), st.integers(0, 4)), max_size=12))
def test_the_sweep_finds_what_comparing_each_pair_does(shapes):
    texts = [f"::{n:x}/{128 - bits}" if v6 else f"0.0.0.{n}/{32 - bits}" for v6, n, bits in shapes]
    networks = [set(ipaddress.ip_network(text, strict=False)) for text in texts]
    expected = {
        j: i for j, later in enumerate(networks) for i in reversed(range(j)) if later & networks[i]
    }
    assert earlier_overlaps([parse_cidr(text) for text in texts]) == expected
