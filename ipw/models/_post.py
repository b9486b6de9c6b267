"""Send a chat completion. OpenAI's client spends as long on building a request as on sending it, which is metered."""

import json
from collections.abc import Mapping
from typing import Any

import httpx2
import openai
from agno.models.openai import OpenAIChat


class ServerClient(openai.DefaultHttpxClient):
    """The HTTP client of a server that ipw opened, whose requests differ in their bodies alone."""

    _prepared: tuple[openai.OpenAI, httpx2.URL, httpx2.Headers] | None = None

    def post_as(self, client: openai.OpenAI, body: Mapping[str, object], timeout: Any) -> Any:
        """What `client` would send, with the address and headers of its first call."""
        if not self._prepared or self._prepared[0] is not client:
            given = {**client.default_headers, **client.auth_headers}.items()
            own = {name: value for name, value in given if isinstance(value, str) and "Stainless" not in name}
            url = client.base_url.join("chat/completions")
            self._prepared = client, url, httpx2.Headers({**self.headers, **httpx2.Headers(own)})
        _, url, headers = self._prepared
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode()
        limits = {"timeout": httpx2.Timeout(timeout).as_dict()}
        request = httpx2.Request("POST", url, headers=headers, cookies=self.cookies, content=content, extensions=limits)
        try:
            response = self.send(request)
        except httpx2.TransportError as error:
            raise ConnectionError from error
        return response.raise_for_status().json()


def post_chat(model: OpenAIChat, body: Mapping[str, object], options: Any) -> Any:
    """The reply's JSON. `options` are those of OpenAI's client."""
    client = model.get_client()
    http = client._client
    if isinstance(http, ServerClient) and options.keys() <= {"timeout"} and not client.default_query:
        return http.post_as(client, body, options.get("timeout", client.timeout))
    return client.post("/chat/completions", cast_to=object, body=body, options=options)
