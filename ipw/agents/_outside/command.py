"""Any program as the agent: the question on its standard input, the reply on its standard output."""

from ipw._records.calls import AgentFacts
from ipw._secrets import environment_keys, scrub
from ipw.agents._episode import Episode
from ipw.agents._outside.command_line import Command, environment_for, key_variables, ollama_variables
from ipw.agents._outside.programs import Programs
from ipw.agents._outside.visit import Visit
from ipw.agents._react_solver import warm_up
from ipw.agents._result import AgentRunResult
from ipw.models import Connection

_SHOWN_ERROR_CHARACTERS = 2000


class CommandAgent:
    """Starts the program once for each query, with a key to the proxy that is that query's alone."""

    def __init__(self, command: Command, connection: Connection, max_retries: int, keep_models: bool = False) -> None:
        from ipw.agents._outside.proxy import Proxy

        self._command, self._connection, self._max_retries = command, connection, max_retries
        self._proxy = Proxy(connection, keep_models=keep_models)
        self._environment = environment_for(command, self._proxy.url, self._proxy.real_key)
        self._programs = Programs()

    def solve(self, prompt: str, episode: Episode) -> AgentRunResult:
        """Answer one question."""
        visit = Visit(episode)
        with self._proxy.admitting(visit) as key:
            own = key_variables(key) | ollama_variables(self._proxy.url_for(key))
            own |= {"IPW_ATTACHMENT": str(episode.attachment)} if episode.attachment else {}
            ended = self._programs.run(self._command.arguments, self._environment | own, prompt, episode)
        episode.raise_if_stopped()
        if ended.status:
            how = f"was killed by signal {-ended.status}" if ended.status < 0 else f"exited with status {ended.status}"
            errors = scrub(ended.end_of_errors, [key, *environment_keys()])[-_SHOWN_ERROR_CHARACTERS:]
            raise visit.failed(f"The program {how}: {errors or '(nothing on standard error)'}")
        # The store hides the other keys. One of them may be the right answer, which this random one cannot.
        return visit.answered(scrub(ended.output, [key]))

    def warm_up(self) -> AgentFacts:
        """One call to the model, past the agent."""
        warm_up(self._connection.model, self._max_retries)
        return {"kind": "command", "arguments": self._command.arguments}

    def close(self) -> None:
        """End the proxy and the keeper."""
        self._proxy.close()
        self._programs.close()
