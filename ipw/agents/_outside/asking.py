"""What the proxy changes in a request before it sends it on."""

from ipw.agents._json import Json, an_object
from ipw.agents._outside.routes import Api
from ipw.models import CAPS, Connection, asking_for_timings


def asking_for_usage(asked: Json, api: Api) -> Json:
    """What to add to a request so that its reply has token counts. The other APIs give them unasked."""
    if api in ("chat", "completions") and asked.get("stream"):
        return {"stream_options": an_object(asked.get("stream_options")) | {"include_usage": True}}
    return {}


def for_the_run(asked: Json, api: Api, connection: Connection, seed: int | None) -> tuple[Json, Json]:
    """The request with the run's sampling, so that the run's record is true; and additions that a server may refuse."""
    if api == "embeddings":
        return asked, {}
    asked = connection.asked.over(asked, api)
    sampling = {} if connection.temperature is None else {"temperature": connection.temperature}
    own = an_object(asked.get("options")) if api == "ollama" else asked
    seeded = {"seed": seed} if seed is not None and own.get("seed") is None else {}
    if api == "ollama":
        return asked | {"options": own | sampling | seeded | _capped(own, "num_predict", connection)}, {}
    if api == "messages":
        return asked | sampling | _capped(asked, "max_tokens", connection), {}
    added = asking_for_usage(asked, api) | ({} if api == "responses" else seeded)
    if api == "completions":
        cap = _capped(asked, "max_tokens", connection)
        return (asked | sampling | cap, added) if "max_tokens" in asked else (asked | sampling, added | cap)
    if caps := [cap for cap in (connection.max_tokens, *map(asked.get, CAPS)) if isinstance(cap, int) and cap > 0]:
        name = "max_tokens" if getattr(connection.model, "max_tokens", None) else "max_completion_tokens"
        added[name if api == "chat" else "max_output_tokens"] = min(caps)
    if api == "chat" and not asked.get("stream"):
        added |= asking_for_timings(connection.model)
    return {name: value for name, value in asked.items() if name not in CAPS} | sampling, added


def _capped(asked: Json, name: str, connection: Connection) -> Json:
    """The lower of the two caps. A negative one is none, and 0 asks only for the prompt's likelihood."""
    caps = [cap for cap in (connection.max_tokens, asked.get(name)) if isinstance(cap, int) and cap >= 0]
    return {name: min(caps)} if caps else {}
