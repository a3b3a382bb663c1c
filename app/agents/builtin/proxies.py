"""Sends each HTTP request directly or through the proxy that the environment names for it."""

import ipaddress
from collections.abc import Mapping
from urllib.request import getproxies, proxy_bypass

import httpx2


class UnusableProxy(httpx2.ProxyError):
    pass


class ProxyTransport(httpx2.AsyncBaseTransport):
    """Chooses each request's proxy. The library's own proxies loopback, and fails on an unused SOCKS one."""

    def __init__(self) -> None:
        self._transports: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(request.url, getproxies())
        if proxy not in self._transports:
            try:
                self._transports[proxy] = httpx2.AsyncHTTPTransport(proxy=proxy)
            except (ImportError, ValueError, httpx2.InvalidURL):
                # Not its address, which may hold a password.
                raise UnusableProxy(f"the proxy for {request.url.host} is not an HTTP proxy") from None
        return await self._transports[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


def proxy_for(url: httpx2.URL, proxies: Mapping[str, str]) -> str | None:
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or _is_this_machine(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    # Model servers often print 0.0.0.0 as their address.
    return address.is_loopback or address.is_unspecified
