"""Read `--agent-command`, and make the environment that its program gets."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from ipw._secrets import environment_keys, is_secret, masked
from ipw.errors import UsageError

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[|&;<>`$]")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_KNOWN_KEY = re.compile(r"(?<![\w./-])(sk-|hf_|gsk_|xai-|AIza)(?=[\w-]*[A-Z0-9])[\w-]{20,}(?![\w./-])")
# A name, then a long word with a digit in it: no placeholder, file or variable.
_NAMED_VALUE = re.compile(r"""(?=([\w-]+)["']?[\s=:]+["']?(?=[\w+=-]*\d)[\w+=-]{12,}(?![\w./+=-]))""")
_MODEL_KEY = re.compile(
    r"(IPW|OPENAI|AZURE|AZURE_OPENAI|ANTHROPIC|GOOGLE|GEMINI|GOOGLE_GENERATIVE_AI|MISTRAL|CO|COHERE|GROQ|XAI|DEEPSEEK"
    r"|OPENROUTER|TOGETHER|TOGETHERAI|FIREWORKS|CEREBRAS|SAMBANOVA|DEEPINFRA|DASHSCOPE|MOONSHOT|NVIDIA|OLLAMA|VLLM)"
    r"_(API_KEY|ADMIN_KEY|AUTH_TOKEN)"
)
_OPENAI_ADDRESSES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
# Those of Anthropic's own client, of LiteLLM and of LangChain.
_ANTHROPIC_ADDRESSES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL")
# Both would send reports, the first with the questions in them.
_NO_REPORTING = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "AGNO_TELEMETRY": "false"}


@dataclass(frozen=True, slots=True)
class Command:
    """A program with its arguments, and the variables that were typed before it."""

    arguments: list[str]
    variables: dict[str, str]


def read_command(text: str) -> Command:
    """Split `text` into words as a shell would, and check that its program can be run."""
    if not hasattr(os, "fork"):
        raise UsageError("--agent-command needs Linux or macOS. On Windows use WSL, or --agent module:attribute.")
    if _holds_a_key(text):
        raise UsageError(
            "--agent-command is stored with the run, so it may hold no key. Export the key instead; "
            "ipw sets OPENAI_API_KEY for the program itself."
        )
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"Cannot read --agent-command: {str(error).lower()}. Check its quotes.") from None
    if found := _SHELL_SYNTAX.search(_QUOTED.sub("", text)):
        raise UsageError(f"--agent-command runs without a shell, so {found[0]} does nothing. Write: sh -c '...'")
    variables = {}
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        variables[assignment[1]] = assignment[2]
        del words[0]
    if not words:
        raise UsageError('--agent-command names no program. Write it like "python agent.py".')
    words = [str(Path.home()) + word[1:] if word.startswith("~/") else word for word in words]
    if not shutil.which(words[0], path=variables.get("PATH")):
        if Path(words[0]).is_file():
            raise UsageError(f'Cannot run {words[0]} by itself. Name its interpreter, as in "python agent.py".')
        raise UsageError(f"Cannot find the program {words[0]!r}. Install it, or give its path in --agent-command.")
    return Command(words, variables)


def _holds_a_key(text: str) -> bool:
    return (
        any(key in text for key in environment_keys() if not Path(key[:255]).exists())
        or bool(_KNOWN_KEY.search(text))
        or any(is_secret(name) or name == "Bearer" for name in _NAMED_VALUE.findall(text))
        or masked(text) != text
    )


def environment_for(command: Command, base_url: str, real_key: str) -> dict[str, str]:
    """This process's environment, pointed at the proxy, and with no key that leads round it."""
    hidden = {real_key, *(value for name, value in os.environ.items() if _MODEL_KEY.fullmatch(name))}
    hidden &= set(environment_keys())
    kept = {
        name: value
        for name, value in os.environ.items()
        if not (_MODEL_KEY.fullmatch(name) or name == "IPW_ATTACHMENT" or any(key in value for key in hidden))
    }
    direct = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"]))
    ours = dict.fromkeys(_OPENAI_ADDRESSES, base_url) | dict.fromkeys(
        _ANTHROPIC_ADDRESSES, base_url.removesuffix("/v1")
    )
    ours |= ollama_variables(base_url)
    if not direct.startswith("*,"):
        ours |= {"NO_PROXY": direct, "no_proxy": direct}
    return _NO_REPORTING | kept | command.variables | ours


def key_variables(key: str) -> dict[str, str]:
    """The variables from which each kind of client takes its key."""
    return dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OLLAMA_API_KEY"), key)


def ollama_variables(base_url: str) -> dict[str, str]:
    """Where Ollama's clients look for their server. Many send no key, so the address should hold it."""
    return dict.fromkeys(("OLLAMA_HOST", "OLLAMA_API_BASE", "OLLAMA_BASE_URL"), base_url.removesuffix("/v1"))
