"""Open and check all that a run needs, cheapest first, before anything is metered."""

import contextlib
import itertools
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from ipw._parts import named_by, resolve
from ipw._records.blame import blame_of
from ipw._records.calls import AgentFacts
from ipw._records.meterless import NO_NUMBER, why_no_number
from ipw._records.run import RunFacts, Scope
from ipw._settings import RunConfig
from ipw._settings.choice import FOR_BUILT_IN_AGENTS, is_built_in
from ipw._settings.field import field_named, flags_of
from ipw.agents import Maker, Solver, maker_for, own_connection, ping
from ipw.datasets import Questions
from ipw.errors import IpwError, ModelError, UsageError
from ipw.models import (
    Connection,
    Prices,
    allow_connections,
    check_spec,
    connect,
    describe,
    dialect_of,
    is_embedded,
    on_other_api,
    served_models,
    with_parameters,
)
from ipw.runs._scoring import open_scorer
from ipw.runs._waiting import PING_SECONDS, wait_for_server
from ipw.scoring import Scorer
from ipw.telemetry import Sampler, address_of, now, sees_host
from ipw.tools import Tool, tools_for

_CHECKED_TRUTHS = 200
_SMALL_CONTEXT = 4096
# For a server, or a gateway before it, that says that it is not ready.
_PATIENCE_SECONDS = 15.0
_MEND = "Mend the server or the settings. For a server that is starting, add --wait-for-server SECONDS."

_log = logging.getLogger("ipw")


@dataclass(frozen=True, slots=True)
class Setup:
    """The parts of a run, ready to go."""

    config: RunConfig
    questions: Questions
    scorer: Scorer
    connection: Connection
    agent: Solver
    agent_facts: AgentFacts
    prices: Prices
    sampler: Sampler


def open_questions(config: RunConfig, before: RunFacts | None = None) -> contextlib.closing[Questions]:
    """The run's questions. `before` is the record of a run that goes on."""
    return contextlib.closing(Questions(config, before["dataset"].get("extended_from", ()) if before else ()))


def check(
    config: RunConfig, stack: contextlib.ExitStack, before: RunFacts | None = None
) -> tuple[Maker, Questions, Scorer, list[Tool]]:
    """All that can be opened without a model or a sensor: the agent's maker, the questions, scorer and tools."""
    make_agent = maker_for(config.agent, config.agent_command, config, keep_models=config.keep_models)
    if config.agent_command is not None or not is_built_in(config.agent):
        _refuse_unused_settings(config)
    for sensor in sorted(set(config.sensors) - {"auto"}):
        resolve("sensor", sensor)
    for meter in config.meter or ():
        address_of(meter)
    check_spec(config.model, config.base_url)
    if config.max_cost is not None:
        _check_priced(config)
    questions = stack.enter_context(open_questions(config, before))
    scorer = stack.enter_context(open_scorer(config.scorer or questions.dataset.scorer, config))
    if scorer.name in ("choice", "number"):
        _check_truths(questions, scorer)
    wanted = named_by(tools_for, vars(config))
    wanted.setdefault(
        "tools", questions.dataset.tools if config.agent == "react" and config.agent_command is None else ()
    )
    tools = tools_for(answers_at=questions.dataset.answers_at, **wanted)
    stack.callback(lambda: [tool.close() for tool in tools if tool.close])
    return make_agent, questions, scorer, tools


def _refuse_unused_settings(config: RunConfig) -> None:
    """The run would record a setting that had no effect."""
    for name in FOR_BUILT_IN_AGENTS:
        if getattr(config, name) not in (None, "", (), ("none",)):
            flag = flags_of(field_named(RunConfig, name))[0]
            raise UsageError(f"{flag} is for the built-in agents. Leave it out, and set it in your agent's own code.")


def _agents_connection(config: RunConfig) -> Connection | None:
    return own_connection(config.agent, config, scope_is_known=bool(config.energy_scope) or _is_served(config))


def _is_served(config: RunConfig) -> bool:
    """Whether `ipw meter serve` is among the meters."""
    return None in map(address_of, config.meter or ())


def _check_truths(questions: Questions, scorer: Scorer) -> None:
    """These scorers can read only one kind of expected answer."""
    known = [q for q in itertools.islice(questions, _CHECKED_TRUTHS) if q.expected is not None]
    errors = [error for q in known if (error := scorer.verdict(q.text, "", q.expected).error)]
    if errors:
        cause = errors[0].removeprefix("ValueError: ")
        if len(errors) == len(known):
            raise UsageError(cause)
        _log.warning("Note: %d of the first %d answers cannot be scored. %s", len(errors), len(known), cause)


def _check_priced(config: RunConfig) -> None:
    """Only the embedded engine is known to be free: a loopback server may be a gateway to a provider."""
    connection = _agents_connection(config)
    if connection is None and not is_embedded(config.model, config.base_url):
        connection = connected(config)
    if connection and not Prices(connection).facts:
        raise UsageError(f"The price list has no {connection.model.id} at this address. Leave --max-cost out.")


@contextlib.contextmanager
def set_up(config: RunConfig, before: RunFacts | None = None) -> Iterator[Setup]:
    """Open everything, and close it all afterwards. `before` is the record of a run that goes on."""
    with contextlib.ExitStack() as stack:
        allow_connections(config.concurrency)
        make_agent, questions, scorer, tools = check(config, stack, before)
        samplers: list[Sampler] = []

        def sampler_for(connection: Connection) -> Sampler:
            if not samplers:
                samplers.append(stack.enter_context(contextlib.closing(open_sampler(config, connection, before))))
            return samplers[0]

        def before_the_warm_up(connection: Connection) -> Solver:
            # The probe reads the power to which the baseline waits to come back.
            if config.idle_seconds:
                sampler_for(connection)
            return make_agent(connection, tools)

        connection, agent, agent_facts = _ready(config, before_the_warm_up, stack)
        prices = Prices(connection)
        if tools or not is_built_in(config.agent) or config.agent_command:
            _warn_of_a_small_context(connection)
        _refuse_blind(sampler := sampler_for(connection))
        for warning in sampler.facts["warnings"]:
            _log.warning("Note: %s", warning)
        yield Setup(config, questions, scorer, connection, agent, agent_facts, prices, sampler)


def open_sampler(config: RunConfig, connection: Connection, before: RunFacts | None = None) -> Sampler:
    """The probed sensors. GPUs are left out if the embedded engine uses none."""
    use_gpus = connection.engine_facts.get("gpu", True) or config.gpus is not None
    model_here = connection.engine is not None
    recorded = [device["id"] for device in before["sensors"]["devices"]] if before else None
    if _is_served(config) and not model_here:
        return Sampler(config, use_gpus=use_gpus, recorded=recorded)
    elsewhere = connection.scope == "client" and scope_of(config, connection) == "full"
    seen: Literal["this", "other"] = "other" if elsewhere else "this"
    return Sampler(config, use_gpus=use_gpus, model_here=model_here, seen=seen, recorded=recorded)


def _refuse_blind(sampler: Sampler) -> None:
    reasons = {id: probe["reason"] for id, probe in sampler.facts["probe"].items()}
    if reasons and all(reason.startswith(NO_NUMBER) for reason in reasons.values()):
        said = "".join(f"{id}: {why_no_number(reason)}\n" for id, reason in reasons.items())
        raise UsageError(f"{said}No device can be read, so nothing was metered. Leave --sensors out, or add --meter.")


def scope_of(config: RunConfig, connection: Connection) -> Scope:
    """`full` if the sensors see the model's work, else `client`."""
    url = str(getattr(connection.model, "base_url", None) or config.base_url or "")
    seen = not connection.hosted and sees_host(config.meter or (), url)
    return config.energy_scope or ("full" if seen else connection.scope)


def connected(config: RunConfig) -> Connection:
    """The model that the settings name."""
    if config.model == "local" and not config.base_url:
        _log.info(
            "Using a small demonstration model. For a real one, add --model FILE.gguf, --model ollama:NAME "
            "or --model NAME --base-url URL."
        )
    connection = connect(
        config.model,
        base_url=config.base_url,
        temperature=config.temperature,
        max_tokens=config.max_tokens,
        slots=config.concurrency,
        context_tokens=config.context_tokens,
        threads=config.threads,
    )
    return with_parameters(connection, config)


def _ready(
    config: RunConfig, make_agent: Callable[[Connection], Solver], stack: contextlib.ExitStack
) -> tuple[Connection, Solver, AgentFacts]:
    """The model and the agent, after a warm-up that worked.

    That call loads the model, and shows a dead server, a wrong key or name, and what the server refuses.
    """

    def warmed_up(connection: Connection) -> tuple[Connection, Solver, AgentFacts]:
        agent = stack.enter_context(contextlib.closing(make_agent(connection)))
        with dialect_of(connection.model).probing({} if config.seed is None else {"seed": config.seed}):
            return connection, agent, agent.warm_up()

    def opened() -> Connection:
        return stack.enter_context(contextlib.closing(_agents_connection(config) or connected(config)))

    connection, since = opened(), now()
    while True:
        try:
            try:
                return warmed_up(connection)
            except ModelError as error:
                if _agents_connection(config) or not (other := on_other_api(connection, error)):
                    raise
                return warmed_up(other)
        except ModelError as error:
            patience = max(config.wait_for_server, _PATIENCE_SECONDS * ((error.status or 0) > 500))
            try:
                if connection.engine or blame_of(str(error)) == "query":
                    raise
                # What a server tells of itself while it is starting cannot be relied on, so it is opened again.
                wait_for_server(lambda: ping(opened(), PING_SECONDS), error, since, patience)
            except ModelError as last:
                raise_if_fatal(last, connection)
                raise IpwError(f"The warm-up call failed, so nothing was metered. {last}\n{_MEND}") from last
            connection = opened()


def _warn_of_a_small_context(connection: Connection) -> None:
    """Other servers refuse a prompt that is too long. Ollama tells its context only once the model is loaded."""
    if connection.engine or connection.hosted or (server := describe(connection.model))["software"] != "Ollama":
        return
    if (context := server["context_tokens"] or 0) <= _SMALL_CONTEXT:
        _log.warning(
            "Note: Ollama's context is %s tokens, which tools' results soon fill. It then drops the question "
            "without an error. Start it with OLLAMA_CONTEXT_LENGTH=32768.",
            f"{context:,}" if context else f"by default {_SMALL_CONTEXT:,}",
        )


def raise_if_fatal(error: ModelError, connection: Connection) -> None:
    """Raise, with the remedy, if every other call would fail in the same way."""
    if error.status in (401, 403):
        remedy = "Check the key: OPENAI_API_KEY for OpenAI, IPW_API_KEY for any other server."
        raise UsageError(f"{error}\n{remedy}") from error
    if error.status == 404:
        served = ", ".join(str(model["id"]) for model in served_models(connection.model)[:10])
        remedy = f"The server has: {served}." if served else "Check --model and --base-url."
        raise UsageError(f"{error}\n{remedy}") from error
    if error.unreachable:
        raise IpwError(f"{error}\nStart the server, or correct its address.") from error
