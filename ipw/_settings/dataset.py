"""Which questions are asked, and how answers are scored."""

from dataclasses import dataclass
from typing import Any

from ipw._settings.field import setting


@dataclass(frozen=True, kw_only=True)
class DatasetSettings:
    """Questions"""

    dataset: str = setting(
        "arithmetic", "A name (see ipw list), a file, hf:ORG/NAME or module:attribute.", metavar="NAME"
    )
    data_path: str | None = setting(None, "A local copy of a built-in dataset: a folder or a file.", metavar="PATH")
    split: str | None = setting(None, "Default: the dataset's own.", metavar="NAME")
    subset: str | None = setting(None, "One of the subsets (configs) of hf:ORG/NAME.", metavar="NAME")
    revision: str | None = setting(None, "A branch, tag or commit of hf:ORG/NAME. Default: main.", metavar="NAME")
    level: int | None = setting(None, "Only GAIA's questions of this level.", at_least=1, at_most=3)
    question_column: str | None = setting(None, "Your file's column of questions.", metavar="NAME")
    answer_column: str | None = setting(None, "Your file's column of right answers.", metavar="NAME")
    id_column: str | None = setting(None, "Your file's column of ids.", metavar="NAME")
    choices_column: str | None = setting(None, "Your file's column of options to choose from, or none.", metavar="NAME")
    sheet: str | None = setting(None, "The sheet to read, where a workbook has several.", metavar="NAME")
    encoding: str | None = setting(None, "Of a text file, such as cp1252. Default: UTF-8.", metavar="NAME")
    max_queries: int | None = setting(None, "Ask at most this many questions.", at_least=1)
    seed: int | None = setting(None, "Fixes the questions, their order and the model's sampling.", at_least=0)
    scorer: Any = setting(None, "A built-in scorer or module:function. Default: the dataset's.", metavar="NAME")
    judge_model: str | None = setting(None, "The model of the judge scorer; it runs after metering.", metavar="MODEL")
    judge_base_url: str | None = setting(None, "An OpenAI-compatible server for --judge-model.", metavar="URL")
