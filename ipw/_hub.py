"""Files from the Hugging Face hub, with errors that name the remedy."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from ipw.errors import IpwError, UsageError

_TIMEOUT_SECONDS = 60
_ACCESS = "Accept its terms at {}, then set HF_TOKEN to a token from https://huggingface.co/settings/tokens."


class MissingFileError(UsageError):
    """The repository exists, but lacks the file."""


def download(repository: str, file: str, *, kind: str = "model", revision: str | None = None) -> Path:
    """The path of `file` in the hub's cache, fetched with a progress bar unless it is there."""
    with explained(repository, kind, file):
        return Path(huggingface_hub.hf_hub_download(repository, file, repo_type=kind, revision=revision))


def dataset_files(repository: str, revision: str | None) -> tuple[str, list[str]]:
    """The commit that `revision` now stands for in a dataset's repository, and the paths in it."""
    with explained(repository, "dataset", "the list of files"):
        commit = str(huggingface_hub.dataset_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS).sha)
        return commit, huggingface_hub.list_repo_files(repository, repo_type="dataset", revision=commit)


def gated(repository: str, kind: str) -> UsageError:
    """The refusal of a repository whose terms have not been accepted."""
    remedy = _ACCESS.format(_page(repository, kind))
    return UsageError(f"The {kind} {repository} is gated, and you have no access yet.\n{remedy}")


def _page(repository: str, kind: str) -> str:
    return f"https://huggingface.co/{'datasets/' if kind == 'dataset' else ''}{repository}"


@contextlib.contextmanager
def explained(repository: str, kind: str, file: str = "its files") -> Iterator[None]:
    """Reword the hub client's errors."""
    page = _page(repository, kind)
    try:
        yield
    except IpwError:
        raise
    except errors.GatedRepoError as error:
        raise gated(repository, kind) from error
    except errors.RemoteEntryNotFoundError as error:
        raise MissingFileError(f"{repository} has no file {file}. See {page} for its files.") from error
    except errors.RevisionNotFoundError as error:
        raise UsageError(
            f"{repository} has no such revision. See {page} for its branches, tags and commits."
        ) from error
    except errors.HFValidationError as error:
        raise UsageError(f"{repository!r} is not the name of a hub repository. Write ORG/NAME.") from error
    except Exception as error:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if getattr(response, "status_code", None) in (401, 403, 404):
            raise UsageError(
                f"The hub refused the {kind} {repository}: the name is wrong, or it is gated.\n{_ACCESS.format(page)}"
            ) from error
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        local = "--data-path or --dataset FILE" if kind == "dataset" else "--model FILE.gguf"
        raise IpwError(
            f"Cannot download {file} from {repository}: {cause}\n"
            f"Check the network and the disk, or name a local copy with {local}."
        ) from error
